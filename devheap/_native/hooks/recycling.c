/* Extensions keep free lists too, which we cannot turn off: numpy for small arrays' data, Cython
 * for closures, asyncio for futures' iterators. But each tells Python when it hands a block out
 * again. If that block is a sample, we move the sample to the line that has it now. */
#include <Python.h>

#include <errno.h>

#include "hooks/parts.h"

#include "sampler/recorder.h"
#include "sampler/requests.h"

/* Free lists hold small blocks. A larger one may be a pool that only begins with this object. */
enum { LARGEST_RECYCLED = 1024 };
/* An object follows up to two headers: its managed dict's, and the collector's. */
enum { HEADER = 16, MOST_HEADERS = 2 };

static void hand_over(Recorder *recorder, uintptr_t address, size_t offset, const StackCopy *stack)
{
    Block *block = blocks_find(&recorder->blocks, address);
    if (block == NULL || block->size <= offset || block->size > LARGEST_RECYCLED)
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
        store_transfer(store, block->node, node, block_tally(block), true, store->header->peak_stamp);
    block->node = node;
    block->ordinal = ++recorder->last_ordinal;
    RequestState *request = stack->labels.request;
    if (request != NULL)
        requests_note_sample(recorder, request, block);
    requests_settle_if_routed(request);
}

__attribute__((noinline)) static void hand_samples_over(uintptr_t address, size_t offset)
{
    if (lane.locked || lane.pauses)
        return;
    int saved_errno = errno;
    countdown_notice_fork();
    StackCopy *stack = stack_copy_take();
    countdown_lock();
    FOR_EACH_RECORDER(recorder) {
        if (stack != NULL)
            hand_over(recorder, address, offset, stack);
    }
    countdown_unlock();
    stack_copy_return(stack);
    errno = saved_errno;
}

/* Reads nothing of the object, which may not have its type yet. */
static inline void note_use(uintptr_t start, size_t most_offset)
{
    for (size_t offset = 0; offset <= most_offset; offset += HEADER) {
        if (UNLIKELY(may_be_sampled((void *)(start - offset))))
            hand_samples_over(start - offset, offset);
    }
}

static int hook_track(unsigned domain, uintptr_t block, size_t size)
{
    note_use(block, 0);
    return PyTraceMalloc_Track(domain, block, size);
}

static PyObject *hook_init(PyObject *object, PyTypeObject *type)
{
    note_use((uintptr_t)object, MOST_HEADERS * HEADER);
    return PyObject_Init(object, type);
}

static void hook_new_reference(PyObject *object)
{
    note_use((uintptr_t)object, MOST_HEADERS * HEADER);
    _Py_NewReference(object);
}

static Import imports[] = {
    {"PyTraceMalloc_Track", hook_track, IMPORT_NOT_IN_INTERPRETER, NULL},
    {"PyObject_Init", hook_init, IMPORT_NOT_IN_INTERPRETER, NULL},
    {"_Py_NewReference", hook_new_reference, IMPORT_NOT_IN_INTERPRETER, NULL},
};
ImportGroup recycling_hooks = {.imports = imports, .count = sizeof imports / sizeof *imports};
