#include "snapshot/taking.h"

#include "cpython/objects.h"
#include "process/gc_deferral.h"
#include "sampler/pages.h"
#include "snapshot/sizes.h"
#include "snapshot/survivors.h"
#include "system/forked_copy.h"
#include "system/system.h"

enum { SMALLEST_OBJECT = 16, MOST_STATIC_OBJECTS = 1 << 20, SECONDS_FOR_SIZES = 60 };
/* While memory is rising, a later copy soon takes this one's place. */
enum { MICROSECONDS_TO_BE_REPLACED = 50000 };

typedef struct {
    Snapshot *snapshot;
    PendingSizes sizes;
    Allocations allocations;
    Owners owners;
    Strays strays;
    WalkOptions options;
    size_t budget; /* Not 0 for a copy that nobody waits for. */
    bool wants_copy;
    int copy; /* What `copy_fork` gave. */
    KnownIds *ids;
} Taking;

/* The lock is held across the fork, so that the copy's samples are whole. */
static void fork_copy(Taking *taking)
{
    countdown_lock();
    if (taking->allocations.recorder)
        copy_stacks(&taking->allocations);
    if ((taking->copy = copy_fork()) == 0)
        countdown_keep_in_copy();
    countdown_unlock();
}

static bool begin(void *context)
{
    Taking *taking = context;
    Recorder *recorder = taking->allocations.recorder;
    if (!taking->budget)
        survivors_set_aside();
    if (taking->wants_copy)
        fork_copy(taking);
    if (taking->copy)
        return false;
    if (taking->budget) {
        system_nap(MICROSECONDS_TO_BE_REPLACED);
        scratch_limit(taking->budget);
        known_ids_forget();
        taking->ids = known_ids_begin_next(0);
    }
    strays_find_roots(&taking->strays, &taking->snapshot->graph, taking->options.signal_handlers);
    if (recorder)
        taking->allocations.last_ordinal =
            __atomic_load_n(&recorder->last_ordinal, __ATOMIC_RELAXED);
    spans_open(&taking->owners.spans, recorder);
    return true;
}

static bool take_notes(void *context, Graph *graph, uint32_t node, PyObject *object)
{
    Taking *taking = context;
    identify(&graph->nodes.items[node], object);
    strays_note_object(&taking->strays, graph, node, object);
    owners_note(&taking->owners, graph, node, object);
    facts_note_object(&taking->snapshot->facts, graph, node, object, taking->options.libraries);
    defer_size(&taking->sizes, graph, node, object); /* It may add a reference. */
    if (taking->allocations.recorder)
        note_blocks(&taking->allocations, graph, node, object);
    return true;
}

static void note_frame(void *context, Graph *graph, uint32_t node, PyCodeObject *code, int offset)
{
    Taking *taking = context;
    facts_note_frame(&taking->snapshot->facts, graph, node, code, offset,
                     taking->options.libraries);
}

static void note_repeat(void *context, Graph *graph, uint32_t target)
{
    graph->out_of_memory |= !LIST_APPEND(((Taking *)context)->snapshot->facts.repeats, target);
}

static void note_frame_stack(void *context, Graph *graph, uint32_t node, void *block)
{
    Taking *taking = context;
    if (taking->allocations.recorder)
        note_block(&taking->allocations, graph, node, block);
}

static void note_tracked(void *context, Graph *graph, PyObject *object, bool is_frozen)
{
    strays_note_tracked(&((Taking *)context)->strays, graph, object, is_frozen);
}

static void walk(Taking *taking, WalkOptions options, Recorder *recorder)
{
    Snapshot *snapshot = taking->snapshot;
    snapshot->interval = recorder ? recorder->settings.interval : 0;
    taking->allocations.recorder = recorder;
    taking->allocations.facts = &snapshot->facts;
    taking->options = options;
    snprintf(snapshot->about, LONGEST_ABOUT, "%s", PyBytes_AS_STRING(options.about));
    options.on_repeat = note_repeat;
    options.on_frame = note_frame;
    options.on_frame_stack = note_frame_stack;
    options.on_start = begin;
    options.on_object = take_notes;
    options.on_tracked = note_tracked;
    options.context = taking;
    walk_heap(&snapshot->graph, &options);
}

static bool finish(Taking *taking)
{
    Snapshot *snapshot = taking->snapshot;
    Graph *graph = &snapshot->graph;
    Allocations *allocations = &taking->allocations;
    snapshot->has_native_memory = taking->owners.spans.cache != NULL;
    if (!graph_failed(graph)) {
        facts_find_pinned(&snapshot->facts, graph);
        strays_count_edges(&taking->strays, graph);
        owners_search(&taking->owners, graph, &taking->strays, snapshot->interval);
    }
    adopt_strays(&taking->strays, graph, &taking->owners.spans);
    /* A `__sizeof__` may want a lock that another thread had at the fork. */
    if (taking->wants_copy)
        copy_limit_time(SECONDS_FOR_SIZES);
    settle_sizes(&taking->sizes, graph);
    if (taking->wants_copy)
        copy_limit_time(0);
    owners_add_nodes(&taking->owners, graph, &snapshot->facts);
    if (allocations->recorder)
        attach_samples(allocations, graph, &taking->owners, &snapshot->allocations);
    owners_free(&taking->owners);
    if (allocations->store_copy) {
        snapshot->peak = allocations->store_copy->peak;
        snapshot->start_date = allocations->store_copy->start_date;
        write_traces(&snapshot->traces, graph, allocations->store_copy);
    }
    split_huge_nodes(graph);
    graph_place_late_edges(graph);
    if (!taking->wants_copy)
        taking->ids = known_ids_begin_next(graph->nodes.count);
    give_ids(graph, taking->ids, snapshot->ticks.items, snapshot->ticks.count);
    if (graph_failed(graph))
        return false;
    snapshot->series = taking->ids->series;
    snapshot->sequence = taking->ids->sequence;
    return true;
}

static void enter(Taking *taking)
{
    known_ids_lock();
    survivors_start();
    taking->snapshot->rss = system_residency().anonymous;
}

static void leave(Taking *taking)
{
    pages_free(taking->allocations.store_copy, taking->allocations.store_copy_size);
    survivors_drop_set_aside();
    known_ids_end_next();
    known_ids_unlock();
}

bool take_snapshot(Snapshot *snapshot, WalkOptions options, Recorder *recorder)
{
    Taking taking = {.snapshot = snapshot, .sizes.keeps_references = true};
    enter(&taking);
    walk(&taking, options, recorder);
    bool is_taken = finish(&taking);
    leave(&taking);
    release_size_questions(&taking.sizes); /* This can run a destructor, which may take another. */
    return is_taken;
}

int take_snapshot_in_copy(Snapshot *snapshot, WalkOptions options, Recorder *recorder,
                          int save(const Snapshot *, void *), void *context)
{
    Taking taking = {.snapshot = snapshot, .wants_copy = true, .copy = -ENOMEM};
    enter(&taking);
    /* Only the part of that room which is used takes memory. */
    if ((taking.ids = known_ids_begin_next(snapshot->rss / SMALLEST_OBJECT + MOST_STATIC_OBJECTS)))
        walk(&taking, options, recorder);
    if (taking.copy == 0)
        copy_exit(finish(&taking) ? save(snapshot, context) : ENOMEM);
    int status = -taking.copy;
    if (taking.copy > 0)
        WITH_COLLECTIONS_AND_NO_GIL(status = copy_wait(taking.copy));
    leave(&taking);
    return status;
}

int start_snapshot_in_copy(Snapshot *snapshot, WalkOptions options, Recorder *recorder,
                           size_t budget, int save(const Snapshot *, void *), void *context)
{
    Taking taking = {.snapshot = snapshot, .budget = budget, .wants_copy = true, .copy = -ENOMEM};
    snapshot->rss = system_residency().anonymous;
    walk(&taking, options, recorder);
    if (taking.copy == 0)
        copy_exit(finish(&taking) ? save(snapshot, context) : ENOMEM);
    pages_free(taking.allocations.store_copy, taking.allocations.store_copy_size);
    return taking.copy;
}

void snapshot_free(Snapshot *snapshot)
{
    graph_free(&snapshot->graph);
    traces_free(&snapshot->traces);
    LIST_CLEAR(snapshot->allocations.rows);
    facts_free(&snapshot->facts);
    LIST_CLEAR(snapshot->ticks);
}

void forget_snapshots(void)
{
    known_ids_lock();
    survivors_stop();
    known_ids_forget();
    known_ids_unlock();
}

typedef struct {
    void *address;
    uint32_t fingerprint;
    PyObject *found;
} Search;

static bool keep_searching(void *context, Graph *graph, uint32_t node, PyObject *object)
{
    Search *search = context;
    if (object == search->address && is_same_object(object, search->fingerprint))
        search->found = Py_NewRef(object);
    return object != search->address;
}

PyObject *find_object(uint32_t id, WalkOptions options)
{
    Search search = {0};
    Graph graph = {0};
    options.on_object = keep_searching;
    options.context = &search;
    known_ids_lock();
    if ((search.address = last_address(id, &search.fingerprint)))
        walk_heap(&graph, &options);
    known_ids_unlock();
    graph_free(&graph);
    return search.found;
}
