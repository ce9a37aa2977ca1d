#include "snapshot/allocations.h"

#include "cpython/objects.h"

void copy_stacks(Allocations *allocations)
{
    const Store *store = &allocations->recorder->store;
    if (allocations->store_copy == NULL && store->header)
        allocations->store_copy = store_copy(store, 0, &allocations->store_copy_size);
}

void note_block(Allocations *allocations, Graph *graph, uint32_t node, void *block)
{
    if (block && may_be_sampled(block))
        graph->out_of_memory |= !LIST_APPEND(allocations->candidates, (Candidate){block, node});
}

void note_blocks(Allocations *allocations, Graph *graph, uint32_t node, PyObject *object)
{
    note_block(allocations, graph, node, object_block(object));
    note_block(allocations, graph, node, object_storage(object));
    for (void *block = NULL; (block = next_deque_block(object, block));)
        note_block(allocations, graph, node, block);
    PyObject *dict = instance_dict(object);
    if (dict && dict != object && graph_find(graph, dict) == node) {
        note_block(allocations, graph, node, object_block(dict));
        note_block(allocations, graph, node, object_storage(dict));
    }
}

typedef struct {
    Graph *graph;
    AllocationTable *table;
    uint64_t largest; /* Of the last node's blocks. */
} Matching;

/* A node's blocks must come one after another. */
static void add_block(Matching *matching, uint32_t index, const Block *block, bool has_row)
{
    Graph *graph = matching->graph;
    AllocationTable *table = matching->table;
    Tally tally = block_tally(block);
    table->live += tally.bytes;
    Allocation *last = table->rows.count ? &table->rows.items[table->rows.count - 1] : NULL;
    if (has_row && last && last->node == index && last->stack == block->node) {
        last->bytes += tally.bytes;
        last->count += tally.count;
    } else if (has_row)
        graph->out_of_memory |=
            !LIST_APPEND(table->rows, (Allocation){block->node, index, tally.bytes, tally.count});

    GraphNode *node = &graph->nodes.items[index];
    if (index == 0 || (node->is_sampled && block->size <= matching->largest))
        return;
    GraphSample sample = {block->ordinal, index, block->node};
    if (!node->is_sampled)
        graph->out_of_memory |= !(node->is_sampled = LIST_APPEND(graph->samples, sample));
    else if (graph->samples.items[graph->samples.count - 1].node == index)
        graph->samples.items[graph->samples.count - 1] = sample;
    matching->largest = block->size;
}

typedef struct {
    uint32_t stack, node; /* As in `Allocation`. */
    const Block *block;
} OtherBlock;

static void match(const Allocations *allocations, Matching *matching, const Owners *owners,
                  bool *is_taken)
{
    const Recorder *recorder = allocations->recorder;
    for (size_t index = 0; index < allocations->candidates.count; index++) {
        Candidate candidate = allocations->candidates.items[index];
        const Block *block = blocks_find(&recorder->blocks, (uintptr_t)candidate.block);
        if (block == NULL || block->ordinal > allocations->last_ordinal ||
            is_taken[blocks_slot_number(&recorder->blocks, block)])
            continue;
        is_taken[blocks_slot_number(&recorder->blocks, block)] = true;
        add_block(matching, candidate.node, block, recorder->settings.interval > 1);
    }
    LIST(OtherBlock) others = {0};
    bool has_memory = true;
    FOR_EACH_SAMPLE(recorder, block) {
        bool is_mapping = blocks_find(&recorder->blocks, block->address) != block;
        if (block->ordinal > allocations->last_ordinal ||
            (!is_mapping && is_taken[blocks_slot_number(&recorder->blocks, block)]))
            continue;
        uint32_t node = may_be_pointer(block->address) ? owner_of_block(owners, block->address) : 0;
        if (node == 0 && !is_mapping && may_be_pointer(block->address) &&
            recorder->store.nodes[block->node].memory == MEMORY_PYTHON)
            facts_note_orphan(allocations->facts, matching->graph, (void *)block->address,
                              block->size, block->node, block_tally(block).bytes);
        has_memory &= LIST_APPEND(others, (OtherBlock){block->node, node, block});
    }
    matching->graph->out_of_memory |=
        !has_memory || !scratch_sort(others.items, others.count, sizeof(OtherBlock));
    for (size_t index = 0; index < others.count; index++)
        add_block(matching, others.items[index].node, others.items[index].block, true);
    LIST_CLEAR(others);
}

void attach_samples(Allocations *allocations, Graph *graph, const Owners *owners,
                    AllocationTable *table)
{
    /* All under one lock, since folding gives the stacks new numbers. */
    countdown_lock();
    bool *is_taken =
        scratch_new(blocks_slot_count(&allocations->recorder->blocks), sizeof *is_taken);
    graph->out_of_memory |= is_taken == NULL;
    copy_stacks(allocations);
    if (!graph_failed(graph) && allocations->store_copy)
        match(allocations, &(Matching){.graph = graph, .table = table}, owners, is_taken);
    countdown_unlock();
    scratch_free(is_taken);
    LIST_CLEAR(allocations->candidates);
}
