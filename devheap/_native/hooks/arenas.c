/* The hook on Python's arena allocator, which serves pymalloc and the threads' frame stacks. */
#include <Python.h>

#include <stdatomic.h>

#include "hooks/python_hooks.h"

#include "cpython/free_lists.h"
#include "cpython/pools.h"
#include "cpython/stack.h"
#include "sampler/handover.h"
#include "sampler/recorder.h"

/* A frame stack grows in chunks of 16 KiB, unless a single frame needs more. */
enum { POOL_ARENA_SIZE = 1 << 20 };

/* Never cleared, because another thread may still be inside a hook. */
static PyObjectArenaAllocator inner;
static bool is_in_chain;
static void *_Atomic first_chunk;

static int name_first_chunk(void *unused)
{
    void *chunk = atomic_exchange(&first_chunk, NULL);
    if (chunk != NULL && chunk == PyThreadState_Get()->datastack_chunk)
        handover_to_this_line((uintptr_t)chunk, 1, POOL_ARENA_SIZE);
    return 0;
}

/* A greenlet's first chunk comes before its first frame, so we name it once that frame runs. Only
 * one such call waits at a time, since the program shares Python's short queue of them. */
static void name_later(void *chunk)
{
    if (atomic_exchange(&first_chunk, chunk) == NULL && !call_at_safe_point(name_first_chunk))
        first_chunk = NULL;
}

/* An arena of pools is counted as its blocks, and neither kind may count again as a mapping. */
static void *allocate_arena(void *context, size_t size)
{
    /* A new thread comes here for its first frame, before it has run a line. */
    if (THREADS_HAVE_FREE_LISTS && size < POOL_ARENA_SIZE)
        free_lists_keep_closed();
    int64_t left = countdown_suspend();
    void *arena = inner.alloc(context, size);
    countdown_resume(left, arena, size >= POOL_ARENA_SIZE ? 0 : size, MEMORY_FRAMES);
    if (arena != NULL && size >= POOL_ARENA_SIZE)
        pools_arena_growth += (int64_t)size;
    if (arena != NULL && size < POOL_ARENA_SIZE && may_be_sampled(arena) && thread_is_attached() &&
        PyThreadState_Get()->datastack_chunk == NULL)
        name_later(arena);
    return arena;
}

static void free_arena(void *context, void *arena, size_t size)
{
    if (UNLIKELY(may_be_sampled(arena)))
        recorders_forget(arena);
    if (size >= POOL_ARENA_SIZE)
        pools_arena_growth -= (int64_t)size;
    inner.free(context, arena, size);
}

void arena_hooks_install(void)
{
    if (is_in_chain)
        return;
    is_in_chain = true;
    PyObject_GetArenaAllocator(&inner);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){inner.ctx, allocate_arena, free_arena});
}

/* Under someone else's hook ours must stay, and passes calls through. */
void arena_hooks_remove(void)
{
    PyObjectArenaAllocator current;
    PyObject_GetArenaAllocator(&current);
    if (current.alloc == allocate_arena && current.free == free_arena) {
        PyObject_SetArenaAllocator(&inner);
        is_in_chain = false;
    }
}
