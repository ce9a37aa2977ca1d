#include "sampler/handover.h"

#include "sampler/recorder.h"

typedef struct {
    uintptr_t address;
    size_t least, most;
} Wanted;

static void hand_over(Recorder *recorder, const Wanted *wanted, const StackCopy *stack)
{
    Block *block = blocks_find(&recorder->blocks, wanted->address);
    if (block == NULL || block->size < wanted->least || block->size > wanted->most)
        return;
    Store *store = &recorder->store;
    MemoryKind memory = store->nodes[block->node].memory;
    uint32_t node = recorder_wants(recorder, stack, memory)
                        ? recorder_find_node(recorder, stack, memory)
                        : OWN_WORK;
    waiting_drop(&recorder->waiting, block);
    if (node == OWN_WORK) {
        store_subtract(store, block->node, block_tally(block));
        return blocks_remove(&recorder->blocks, block);
    }
    if (node != block->node)
        store_transfer(store, block->node, node, block_tally(block), true, false);
    block->node = node;
    block->ordinal = ++recorder->last_ordinal;
    if (stack->labels.request != NULL)
        waiting_add(&recorder->waiting, stack->labels.request, block,
                    store->header->peak_stamp + 1);
}

static void hand_over_in_all(const StackCopy *stack, void *wanted)
{
    FOR_EACH_RECORDER(recorder)
        hand_over(recorder, wanted, stack);
}

void handover_to_this_line(uintptr_t address, size_t least, size_t most)
{
    if (!lane.pauses)
        countdown_with_stack(hand_over_in_all, &(Wanted){address, least, most});
}
