#include "snapshot/strays.h"

#include "cpython/interpreter_roots.h"
#include "cpython/objects.h"
#include "cpython/proofs.h"
#include "snapshot/pointer_search.h"

/* NULL for a node that is no stray. */
static Stray *stray_of(Strays *strays, Graph *graph, uint32_t node)
{
    if (graph->first_stray == 0 || node < graph->first_stray || node >= LEFT_OUT)
        return NULL;
    size_t index = node - graph->first_stray;
    if (index >= strays->all.count) {
        if (!LIST_RESERVE(strays->all, index + 1 - strays->all.count)) {
            graph->out_of_memory = true;
            return NULL;
        }
        strays->all.count = index + 1;
    }
    return &strays->all.items[index];
}

/* Also NULL for a dict that is shown as part of its owner. */
static Stray *stray_at(Strays *strays, Graph *graph, const void *object)
{
    uint32_t node = graph_find(graph, object);
    return node < LEFT_OUT && graph->nodes.items[node].address == object
               ? stray_of(strays, graph, node)
               : NULL;
}

void strays_note_object(Strays *strays, Graph *graph, uint32_t node, PyObject *object)
{
    Stray *stray = stray_of(strays, graph, node);
    if (stray) {
        stray->references = (uint32_t)Py_MIN(reference_count(object), UINT32_MAX);
        stray->hides_references = !PyObject_IS_GC(object);
    }
}

typedef struct {
    Strays *strays;
    Graph *graph;
} Traversal;

static void add_root(void *context, const char *name, void *address)
{
    Traversal *traversal = context;
    if (address)
        traversal->graph->out_of_memory |=
            !LIST_APPEND(traversal->strays->roots, (NamedRoot){name, ~(uintptr_t)address});
}

void strays_find_roots(Strays *strays, Graph *graph, PyObject *signal_handlers)
{
    Traversal traversal = {strays, graph};
    if (proven.interpreter)
        visit_interpreter_roots(add_root, &traversal);
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(signal_handlers); index++)
        add_root(&traversal, "(handlers of signal.signal)",
                 PyLong_AsVoidPtr(PyTuple_GET_ITEM(signal_handlers, index)));
}

static int count_as_seen(PyObject *object, void *context)
{
    Traversal *traversal = context;
    Stray *stray = object ? stray_at(traversal->strays, traversal->graph, object) : NULL;
    if (stray && PyObject_IS_GC(object))
        stray->seen_by_collector++;
    return 0;
}

void strays_note_tracked(Strays *strays, Graph *graph, PyObject *object, bool is_frozen)
{
    Stray *stray = stray_at(strays, graph, object);
    if (stray) {
        stray->is_tracked = true;
        stray->is_frozen = is_frozen;
    }
    Py_TYPE(object)->tp_traverse(object, count_as_seen, &(Traversal){strays, graph});
}

void strays_count_edges(Strays *strays, Graph *graph)
{
    for (size_t index = 0; index < graph->edges.count; index++) {
        GraphEdge edge = graph->edges.items[index];
        Stray *stray = edge.type == EDGE_WEAK ? NULL : stray_of(strays, graph, edge.target);
        if (stray)
            stray->edges++;
    }
}

static bool is_unexplained(const Stray *stray)
{
    return stray->references > Py_MAX(stray->edges, stray->seen_by_collector);
}

static void add_hidden_edge(Strays *strays, Graph *graph, uint32_t holder, uint32_t target)
{
    Stray *stray = stray_of(strays, graph, target);
    stray->edges = Py_MAX(stray->edges, stray->seen_by_collector) + 1;
    stray->has_hidden_holder = true;
    graph_add_late_edge(graph, holder, EDGE_HIDDEN, 0, target);
    if ((stray = stray_of(strays, graph, holder)))
        stray->hides_references = true;
}

void strays_note_pointer(Strays *strays, Graph *graph, uint32_t holder, uint32_t target)
{
    Stray *stray = holder == target ? NULL : stray_of(strays, graph, target);
    if (stray && is_unexplained(stray))
        add_hidden_edge(strays, graph, holder, target);
}

void strays_note_keeper(Strays *strays, Graph *graph, uint32_t holder, uint32_t target)
{
    Stray *stray = holder == target ? NULL : stray_of(strays, graph, target);
    if (stray && (stray->is_kept_by_block |= is_unexplained(stray)))
        add_hidden_edge(strays, graph, holder, target);
}

/* In what follows, strays go by their index. */

enum { ADOPTED = 1, REACHED = 2, COVERED = 4, PINNED = 8, STILL_PINNED = 16 };
enum { MOST_ROUNDS = 32 };

typedef struct {
    PointerSearch search; /* First, so that one pointer is both. */
    Strays *strays;
    Graph *graph;
    Stray *all;
    uint32_t count;
    size_t *first_edges;
    uint32_t *pending, *seeds;
} Adoption;

#define FOR_EACH_HELD(adoption, stray, held)                                                       \
    for (size_t at = (adoption)->first_edges[stray], held;                                         \
         at < (adoption)->first_edges[(stray) + 1]; at++)                                          \
        if ((adoption)->graph->edges.items[at].type != EDGE_WEAK &&                                \
            (held = (size_t)(adoption)->graph->edges.items[at].target -                            \
                    (adoption)->graph->first_stray) < (adoption)->count)

/* False if it has been adopted or has the mark already. */
static bool mark_reach(Adoption *adoption, uint32_t seed, uint8_t mark)
{
    Stray *all = adoption->all;
    if (all[seed].marks & (ADOPTED | mark))
        return false;
    all[seed].marks |= mark;
    adoption->pending[0] = seed;
    for (size_t count = 1; count;) {
        uint32_t stray = adoption->pending[--count];
        FOR_EACH_HELD(adoption, stray, held)
        if (!(all[held].marks & (ADOPTED | mark))) {
            all[held].marks |= mark;
            adoption->pending[count++] = (uint32_t)held;
        }
    }
    return true;
}

/* A string that only strays hold may well be interned, which says nothing of them. */
static bool is_held_from_outside(const Adoption *adoption, uint32_t stray)
{
    bool has_edges = adoption->first_edges[stray] < adoption->first_edges[stray + 1];
    return (adoption->all[stray].is_tracked || has_edges) && is_unexplained(&adoption->all[stray]);
}

static void count_pointer(PointerSearch *search, uintptr_t address, bool is_in_variable)
{
    Adoption *adoption = (Adoption *)search;
    Stray *stray = stray_at(adoption->strays, adoption->graph, (void *)address);
    if (stray) {
        stray->pointers++;
        stray->is_in_variable |= is_in_variable;
    }
}

static void count_pointers(Adoption *adoption, const Spans *spans)
{
    const GraphNode *nodes = adoption->graph->nodes.items + adoption->graph->first_stray;
    adoption->search.found = count_pointer;
    for (uint32_t stray = 0; stray < adoption->count; stray++) {
        if (spans->cache == NULL)
            adoption->all[stray].pointers = UINT32_MAX;
        else if (is_held_from_outside(adoption, stray) || adoption->all[stray].has_hidden_holder)
            pointer_search_want(&adoption->search, nodes[stray].address);
    }
    if (spans->cache)
        pointer_search_run(&adoption->search, spans);
}

/* The pointer that we took for its holder's reference may be a borrowed one. */
static bool is_held_by_c_code(const Adoption *adoption, uint32_t index)
{
    const Stray *stray = &adoption->all[index];
    if (stray->has_hidden_holder && stray->is_in_variable)
        return true;
    return is_held_from_outside(adoption, index) &&
           (stray->pointers > stray->edges || stray->is_in_variable);
}

/* The collector spares an object that has references which it is not shown. That keeps it for
 * good only if what has those references is itself spared, and is not just garbage. */
static void find_pinned(Adoption *adoption)
{
    Stray *all = adoption->all, *end = all + adoption->count;
    for (Stray *stray = all; stray < end; stray++)
        if (stray->is_tracked && (stray->is_frozen || stray->references > stray->seen_by_collector))
            stray->marks |= PINNED;
    bool has_changed = true;
    for (int round = 0; has_changed && round < MOST_ROUNDS; round++) {
        for (uint32_t stray = 0; stray < adoption->count; stray++)
            if (all[stray].marks & PINNED)
                mark_reach(adoption, stray, REACHED);
        for (uint32_t stray = 0; stray < adoption->count; stray++)
            if (all[stray].marks & REACHED && all[stray].hides_references)
                FOR_EACH_HELD(adoption, stray, held)
        all[held].marks |= STILL_PINNED;
        has_changed = false;
        for (Stray *stray = all; stray < end; stray++) {
            bool is_loose =
                stray->marks & PINNED && !(stray->marks & STILL_PINNED) && !stray->is_frozen;
            has_changed |= is_loose && !(stray->marks & ADOPTED);
            stray->marks &= is_loose ? ADOPTED : ADOPTED | PINNED;
        }
    }
    for (uint32_t stray = 0; stray < adoption->count; stray++)
        if (all[stray].marks & PINNED)
            mark_reach(adoption, stray, STILL_PINNED);
}

static bool closes_a_cycle(const Adoption *adoption, uint32_t stray)
{
    const Stray *all = adoption->all;
    if (all[stray].marks & STILL_PINNED && all[stray].hides_references)
        FOR_EACH_HELD(adoption, stray, held)
    if ((all[held].marks & (PINNED | ADOPTED)) == PINNED)
        return true;
    return false;
}

static bool is_frozen(const Adoption *adoption, uint32_t stray)
{
    return adoption->all[stray].is_frozen;
}

static bool is_left(const Adoption *adoption, uint32_t stray)
{
    return true;
}

/* The group refers to as few strays as reach the rest, since each such edge costs what lies below
 * it its true dominator. devheap/questions/why/retention.py knows the groups by these names. */
static uint32_t add_group(Adoption *adoption, const char *name,
                          bool belongs(const Adoption *, uint32_t))
{
    Graph *graph = adoption->graph;
    size_t count = 0, added = 0;
    for (uint32_t stray = 0; stray < adoption->count; stray++)
        if (belongs(adoption, stray) && mark_reach(adoption, stray, REACHED))
            adoption->seeds[count++] = stray;
    if (count == 0)
        return NO_NODE;
    /* No seed reaches a later one, so going backwards drops every seed that is not needed. */
    for (size_t index = count; index--;)
        if (!mark_reach(adoption, adoption->seeds[index], COVERED))
            adoption->seeds[index] = NO_NODE;
    uint32_t group =
        graph_add_node(graph, (void *)name, NODE_SYNTHETIC, graph_add_name(graph, name));
    for (size_t index = 0; index < count; index++)
        if (adoption->seeds[index] != NO_NODE)
            graph_add_edge(graph, group, EDGE_ELEMENT, added++,
                           graph->first_stray + adoption->seeds[index]);
    for (uint32_t stray = 0; stray < adoption->count; stray++)
        if (adoption->all[stray].marks & REACHED)
            adoption->all[stray].marks = ADOPTED;
    return group;
}

/* The edge's name is how paths begin. */
static void link_group(Graph *graph, const char *name, uint32_t group)
{
    if (group != NO_NODE)
        graph_add_late_edge(graph, 0, EDGE_INTERNAL, graph_add_name(graph, name), group);
}

static bool is_named_root(const Adoption *adoption, uint32_t stray)
{
    return adoption->all[stray].is_named_root;
}

static void adopt_named_roots(Adoption *adoption)
{
    Strays *strays = adoption->strays;
    for (size_t index = 0; index < strays->roots.count; index++) {
        NamedRoot root = strays->roots.items[index];
        Stray *stray = stray_at(strays, adoption->graph, (void *)~root.complement);
        if (stray)
            stray->is_named_root = true;
        if (index + 1 == strays->roots.count || strays->roots.items[index + 1].name != root.name)
            link_group(adoption->graph, root.name, add_group(adoption, root.name, is_named_root));
    }
}

static void adopt(Adoption *adoption, const Spans *spans)
{
    Graph *graph = adoption->graph;
    size_t *first_edges = adoption->first_edges;
    first_edges[adoption->count] = graph->edges.count;
    for (size_t stray = adoption->count; stray--;)
        first_edges[stray] =
            first_edges[stray + 1] - graph->nodes.items[graph->first_stray + stray].edge_count;
    /* A hidden pointer may have shown that the program reaches some after all. */
    for (size_t at = 0; at < first_edges[0]; at++) {
        GraphEdge edge = graph->edges.items[at];
        if (edge.type != EDGE_WEAK && edge.target >= graph->first_stray)
            mark_reach(adoption, edge.target - graph->first_stray, ADOPTED);
    }
    adopt_named_roots(adoption);
    count_pointers(adoption, spans);
    static const char HELD[] = "(held by C code)", CYCLES[] = "(cycles with no root)";
    link_group(graph, HELD, add_group(adoption, HELD, is_held_by_c_code));
    link_group(graph, HELD, add_group(adoption, "(leaked references)", is_held_from_outside));
    find_pinned(adoption);
    uint32_t leaked = add_group(adoption, "(leaked cycles)", closes_a_cycle);
    uint32_t frozen = add_group(adoption, "(frozen cycles)", is_frozen);
    link_group(graph, CYCLES, add_group(adoption, CYCLES, is_left));
    link_group(graph, CYCLES, leaked);
    link_group(graph, CYCLES, frozen);
}

void adopt_strays(Strays *strays, Graph *graph, const Spans *spans)
{
    graph_place_late_edges(graph);
    uint32_t count = (uint32_t)strays->all.count;
    Adoption *adoption = count && !graph_failed(graph) ? scratch_new(1, sizeof *adoption) : NULL;
    size_t *first_edges =
        adoption ? scratch_new(count + 1, sizeof(size_t) + 2 * sizeof(uint32_t)) : NULL;
    if (first_edges) {
        adoption->strays = strays;
        adoption->graph = graph;
        adoption->all = strays->all.items;
        adoption->count = count;
        adoption->first_edges = first_edges;
        adoption->pending = (uint32_t *)(first_edges + count + 1);
        adoption->seeds = adoption->pending + count;
        adopt(adoption, spans);
    } else if (count)
        graph->out_of_memory = true;
    scratch_free(first_edges);
    scratch_free(adoption);
    LIST_CLEAR(strays->all);
    LIST_CLEAR(strays->roots);
}
