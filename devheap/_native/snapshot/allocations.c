#include "snapshot/allocations.h"

#include "cpython/objects.h"

static void note_parts(Allocations *allocations, Graph *graph, uint32_t node, PyObject *object)
{
    void *blocks[] = {object_block(object), object_storage(object)};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(blocks); index++)
        if (blocks[index] && may_be_sampled(blocks[index]))
            graph->out_of_memory |=
                !LIST_APPEND(allocations->candidates, (Candidate){blocks[index], node});
}

void note_blocks(Allocations *allocations, Graph *graph, uint32_t node, PyObject *object)
{
    if (allocations->last_ordinal == 0)
        allocations->last_ordinal =
            __atomic_load_n(&allocations->recorder->last_ordinal, __ATOMIC_RELAXED);
    note_parts(allocations, graph, node, object);
    PyObject *dict = instance_dict(object);
    if (dict && dict != object && graph_find(graph, dict) == node)
        note_parts(allocations, graph, node, dict);
}

/* A node's candidates are next to each other. */
static void match(const Allocations *allocations, Graph *graph)
{
    uint64_t largest = 0;
    for (size_t index = 0; index < allocations->candidates.count; index++) {
        Candidate candidate = allocations->candidates.items[index];
        Block *block = blocks_find(&allocations->recorder->blocks, (uintptr_t)candidate.block);
        if (block == NULL || block->ordinal > allocations->last_ordinal)
            continue;
        GraphNode *node = &graph->nodes.items[candidate.node];
        if (node->is_sampled && block->size <= largest)
            continue;
        graph->samples.count += !node->is_sampled;
        graph->samples.items[graph->samples.count - 1] =
            (GraphSample){block->ordinal, candidate.node, block->node};
        node->is_sampled = true;
        largest = block->size;
    }
}

Header *attach_samples(Allocations *allocations, Graph *graph, size_t *copy_size)
{
    Header *copy = NULL;
    if (!graph_failed(graph) && LIST_RESERVE(graph->samples, allocations->candidates.count)) {
        /* Both under one lock, since folding gives the stacks new numbers. */
        countdown_lock();
        const Store *store = &allocations->recorder->store;
        if (store->header && (copy = store_copy(store, 0, copy_size)))
            match(allocations, graph);
        countdown_unlock();
    }
    LIST_CLEAR(allocations->candidates);
    return copy;
}
