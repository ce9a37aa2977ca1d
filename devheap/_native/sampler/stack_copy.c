#include "sampler/stack_copy.h"

#include "platform/pages.h"
#include "platform/system.h"
#include "sampler/waiters.h"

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

/* The library whose code began this thread. A thread pool keeps to one, so we look only once. */
static const Library *library_of_thread(StackCopy *copy)
{
    static THREAD_LOCAL const Library *found;
    if (found == NULL) {
        int count = unwind(copy->native, MOST_NATIVE_FRAMES, UINTPTR_MAX, &copy->rules);
        found = count > 0 ? copy->native[count - 1].library : NULL;
    }
    return found;
}

/* The C stack grows down, so a native frame lies inside each loop whose record is above it. We
 * merge from the outer end, which needs no second array. */
static void add_native_frames(StackCopy *copy, StackTop own)
{
    int loop = stack_read_loops(own, own.frame ? copy->count : 0, copy->loops, MOST_NATIVE_FRAMES);
    uintptr_t limit = loop > 0 ? copy->loops[loop - 1].stack_address : UINTPTR_MAX;
    int native = unwind(copy->native, MOST_NATIVE_FRAMES, limit, &copy->rules),
        python = copy->count;
    copy->count += native;
    while (native > 0) {
        const NativeFrame *frame = &copy->native[--native];
        while (loop > 0 && copy->loops[loop - 1].stack_address > frame->stack_pointer)
            loop--;
        for (int inside = loop > 0 ? copy->loops[loop - 1].site_end : 0; python > inside; python--)
            copy->sites[python + native] = copy->sites[python - 1];
        int32_t offset = (int32_t)(frame->address - frame->library->elf.base);
        copy->sites[python + native] = (Site){(char *)frame->library + 1, offset, 0};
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
        const Library *library = library_of_thread(copy);
        copy->loan = library ? waiter_borrow(library) : NULL;
        if (copy->loan != NULL) {
            copy->count = stack_read_from(copy->loan->top, copy->sites, capacity);
            copy->thread = copy->loan->thread;
            labels_read(copy->count ? copy->loan->top.thread_state : NULL, &copy->labels);
        }
    }
    copy->is_cut = copy->count == capacity;
    if (wants_native_frames)
        add_native_frames(copy, own);
    return copy;
}

void stack_copy_return(StackCopy *copy)
{
    if (copy == NULL)
        return;
    if (copy->loan != NULL)
        waiter_give_back(copy->loan);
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
    waiters_reset_after_fork();
}
