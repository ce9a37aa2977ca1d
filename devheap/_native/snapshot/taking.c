#include "snapshot/taking.h"

#include "hooks/hooks.h"
#include "platform/pages.h"
#include "snapshot/allocations.h"
#include "snapshot/sizes.h"
#include "snapshot/survivors.h"

typedef struct {
    PendingSizes sizes;
    Allocations allocations;
} Notes;

static bool take_notes(void *context, Graph *graph, uint32_t node, PyObject *object)
{
    Notes *notes = context;
    identify(&graph->nodes.items[node], object);
    defer_size(&notes->sizes, graph, node, object);
    if (notes->allocations.recorder)
        note_blocks(&notes->allocations, graph, node, object);
    return true;
}

bool take_snapshot(Snapshot *snapshot, WalkOptions options, Recorder *recorder, Tick *ticks,
                   size_t tick_count)
{
    Graph *graph = &snapshot->graph;
    Notes notes = {.allocations.recorder = recorder};
    options.on_object = take_notes;
    options.context = &notes;
    survivors_start();
    walk_heap(graph, &options);
    if (recorder) {
        size_t size = 0;
        Header *store = attach_samples(&notes.allocations, graph, &size);
        if (store)
            write_traces(&snapshot->traces, graph, store);
        pages_free(store, size);
    }
    settle_sizes(&notes.sizes, graph);
    give_ids(graph, ticks, tick_count);
    return !graph_failed(graph);
}

void snapshot_free(Snapshot *snapshot)
{
    graph_free(&snapshot->graph);
    traces_free(&snapshot->traces);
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
    if ((search.address = last_address(id, &search.fingerprint)) == NULL)
        return NULL;
    Graph graph = {0};
    options.on_object = keep_searching;
    options.context = &search;
    walk_heap(&graph, &options);
    graph_free(&graph);
    return search.found;
}
