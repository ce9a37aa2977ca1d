#include "snapshot/identity.h"

#include "cpython/objects.h"
#include "snapshot/survivors.h"

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* The class, and the contents of those immutable objects that come back from a free list. */
static uint32_t fingerprint_of(PyObject *object)
{
    uint64_t hash = mix(0, (uintptr_t)Py_TYPE(object)), bits = 0;
    int overflow;
    if (PyFloat_CheckExact(object))
        memcpy(&bits, &((PyFloatObject *)object)->ob_fval, sizeof(double));
    else if (PyLong_CheckExact(object))
        bits = (uint64_t)PyLong_AsLongLongAndOverflow(object, &overflow);
    else if (PyMethod_Check(object))
        bits = mix((uintptr_t)PyMethod_GET_SELF(object), (uintptr_t)PyMethod_GET_FUNCTION(object));
    else if (PyTuple_CheckExact(object))
        for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(object); index++)
            bits = mix(bits, (uintptr_t)PyTuple_GET_ITEM(object, index));
    return (uint32_t)mix(hash, bits);
}

void identify(GraphNode *node, PyObject *object)
{
    node->fingerprint = fingerprint_of(object);
    node->is_newborn = was_freed_before_walk(object_block(object));
}

bool is_same_object(PyObject *object, uint32_t fingerprint)
{
    return !was_freed_since_walk(object_block(object)) && fingerprint_of(object) == fingerprint;
}

static void recall_ids(Graph *graph)
{
    const KnownIds *known = known_ids();
    for (size_t index = 0; index < graph->nodes.count; index++)
        graph->nodes.items[index].id = 0;
    graph->nodes.items[0].id = ROOT_ID;
    for (size_t index = 0; known && index < known->count; index++) {
        KnownId old = known->items[index];
        void *address = (void *)~old.complement;
        uint32_t found = graph_find(graph, address);
        GraphNode *node = found < LEFT_OUT ? &graph->nodes.items[found] : NULL;
        if (node && node->address == address && !node->is_newborn &&
            node->fingerprint == old.fingerprint)
            node->id = old.id;
    }
}

static void fill_reserved_ranges(Graph *graph, const Tick *ticks, size_t tick_count)
{
    size_t next = 0;
    for (const Tick *tick = ticks; tick < ticks + tick_count; tick++) {
        uint64_t room = tick->reserved;
        for (; next < graph->samples.count; next++) {
            GraphSample sample = graph->samples.items[next];
            if (sample.ordinal > tick->last_ordinal)
                break;
            if (room)
                graph->nodes.items[sample.node].id = (uint32_t)(tick->last_id - 2 * --room);
        }
    }
}

static void give_new_ids(Graph *graph)
{
    GraphNode *nodes = graph->nodes.items;
    for (size_t index = 0; index < graph->nodes.count; index++)
        if (!nodes[index].is_sampled && nodes[index].id == 0)
            nodes[index].id = reserve_ids(1);
    for (size_t index = 0; index < graph->samples.count; index++)
        if (nodes[graph->samples.items[index].node].id == 0)
            nodes[graph->samples.items[index].node].id = reserve_ids(1);
}

/* The first tick ends what came before the timeline: all with an id below its first object's. */
static void fill_in_last_ids(const Graph *graph, Tick *ticks, size_t tick_count)
{
    const GraphSample *sample = graph->samples.items;
    size_t left = graph->samples.count;
    uint32_t highest = left ? graph->nodes.items[sample->node].id - 2 : reserve_ids(0);
    for (Tick *tick = ticks; tick < ticks + tick_count; tick++) {
        for (; left && sample->ordinal <= tick->last_ordinal; left--, sample++)
            highest = Py_MAX(highest, graph->nodes.items[sample->node].id);
        tick->last_id = highest;
    }
}

static void remember(const Graph *graph, KnownIds *ids)
{
    if (graph->nodes.count > ids->capacity)
        return;
    for (const GraphNode *node = graph->nodes.items; ids->count < graph->nodes.count; node++)
        ids->items[ids->count++] =
            (KnownId){~(uintptr_t)node->address, node->id, node->fingerprint};
    ids->is_whole = true;
}

void give_ids(Graph *graph, KnownIds *ids, Tick *ticks, size_t tick_count)
{
    bool is_reserved = tick_count && ticks[0].last_id;
    if (!graph_failed(graph))
        recall_ids(graph);
    graph_seal(graph);
    if (graph_failed(graph) || !ids ||
        !scratch_sort(graph->samples.items, graph->samples.count, sizeof(GraphSample))) {
        graph->out_of_memory = true;
        return;
    }
    if (is_reserved)
        fill_reserved_ranges(graph, ticks, tick_count);
    give_new_ids(graph);
    if (tick_count && !is_reserved)
        fill_in_last_ids(graph, ticks, tick_count);
    remember(graph, ids);
    for (size_t index = 0; index < graph->samples.count; index++)
        graph->nodes.items[graph->samples.items[index].node].stack =
            graph->samples.items[index].stack;
    LIST_CLEAR(graph->samples);
}

void *last_address(uint32_t id, uint32_t *fingerprint)
{
    const KnownIds *known = known_ids();
    for (size_t index = 0; known && index < known->count; index++) {
        if (known->items[index].id == id) {
            *fingerprint = known->items[index].fingerprint;
            return (void *)~known->items[index].complement;
        }
    }
    return NULL;
}
