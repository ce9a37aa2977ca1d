#include "sampler/stack_copy.h"

#include "sampler/pages.h"
#include "system/native_stacks.h"
#include "system/system.h"

enum { POOL_SIZE = 64 };

static StackCopy *pool;
static int wanted_depth;
static bool wants_native_frames;

void stack_copies_configure(int depth, bool with_native_frames)
{
    wants_native_frames = with_native_frames;
    if (pool == NULL)
        pool = pages_new(POOL_SIZE * sizeof *pool);
    __atomic_store_n(&wanted_depth, pool ? depth : 0, __ATOMIC_RELEASE);
}

static StackCopy *take_from_pool(void)
{
    for (;; system_nap(50)) {
        for (StackCopy *copy = pool; copy < pool + POOL_SIZE; copy++) {
            if (!__atomic_exchange_n(&copy->is_taken, true, __ATOMIC_SEQ_CST))
                return copy;
        }
    }
}

StackCopy *stack_copy_take(void)
{
    int depth = __atomic_load_n(&wanted_depth, __ATOMIC_ACQUIRE), capacity = depth + EXTRA_DEPTH;
    if (depth == 0)
        return NULL;
    StackCopy *copy = take_from_pool();
    StackTop own = stack_top();
    copy->thread = system_thread();
    copy->has_python_thread = own.is_python_thread;
    copy->count = stack_read_from(own, copy->sites, capacity);
    labels_read(own.thread_state, &copy->labels);
    if (copy->count == 0) {
        own.frame = NULL;
        native_borrow_stack(copy, capacity);
    }
    copy->is_cut = copy->count == capacity;
    if (wants_native_frames)
        native_add_frames(copy, own);
    return copy;
}

void stack_copy_return(StackCopy *copy)
{
    if (copy == NULL)
        return;
    if (copy->loan != NULL)
        native_return_stack(copy);
    copy->loan = NULL;
    __atomic_store_n(&copy->is_taken, false, __ATOMIC_RELEASE);
}

void stack_copies_wait(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (int i = 0; pool != NULL && i < POOL_SIZE; i++) {
        while (__atomic_load_n(&pool[i].is_taken, __ATOMIC_ACQUIRE))
            system_nap(50);
    }
}

void stack_copies_reset_after_fork(void)
{
    for (int i = 0; pool != NULL && i < POOL_SIZE; i++) {
        if (pool[i].is_taken)
            pool[i].is_taken = false, pool[i].loan = NULL;
    }
    native_stacks_forked();
}
