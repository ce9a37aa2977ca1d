#include "sampler/stack_copy.h"

#include "platform/pages.h"
#include "platform/system.h"

enum { POOL_SIZE = 64 };

static StackCopy *pool;
static int wanted_depth;

void stack_copies_set_depth(int depth)
{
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
    int depth = __atomic_load_n(&wanted_depth, __ATOMIC_ACQUIRE);
    if (depth == 0)
        return NULL;
    StackCopy *copy = take_from_pool();
    int count = stack_read(copy->sites, depth + EXTRA_DEPTH);
    copy->has_python_thread = count != NOT_A_PYTHON_THREAD;
    copy->is_cut = count == depth + EXTRA_DEPTH;
    copy->count = count > 0 ? count : 0;
    return copy;
}

void stack_copy_return(StackCopy *copy)
{
    if (copy != NULL)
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
            pool[i].is_taken = false;
    }
}
