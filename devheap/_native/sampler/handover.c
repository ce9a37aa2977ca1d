#include "sampler/handover.h"

#include <errno.h>

#include "sampler/recorder.h"
#include "sampler/requests.h"

static void hand_over(Recorder *recorder, uintptr_t address, size_t least, size_t most,
                      const StackCopy *stack)
{
    Block *block = blocks_find(&recorder->blocks, address);
    if (block == NULL || block->size < least || block->size > most)
        return;
    Store *store = &recorder->store;
    MemoryKind memory = store->nodes[block->node].memory;
    uint32_t node = recorder_wants(recorder, stack, memory)
                        ? recorder_find_node(recorder, stack, memory)
                        : OWN_WORK;
    if (node == OWN_WORK) {
        store_subtract(store, block->node, block_tally(block));
        blocks_remove(&recorder->blocks, block);
        return;
    }
    requests_drop_sample(recorder, block);
    if (node != block->node)
        store_transfer(store, block->node, node, block_tally(block), true,
                       store->header->peak_stamp);
    block->node = node;
    block->ordinal = ++recorder->last_ordinal;
    RequestState *request = stack->labels.request;
    if (request != NULL)
        requests_note_sample(recorder, request, block);
    requests_settle_if_routed(request);
}

void handover_to_this_line(uintptr_t address, size_t least, size_t most)
{
    if (lane.locked || lane.pauses)
        return;
    int saved_errno = errno;
    countdown_notice_fork();
    StackCopy *stack = stack_copy_take();
    countdown_lock();
    FOR_EACH_RECORDER(recorder) {
        if (stack != NULL)
            hand_over(recorder, address, least, most, stack);
    }
    countdown_unlock();
    stack_copy_return(stack);
    errno = saved_errno;
}
