#include "hooks/malloc.h"

#include <stdlib.h>

/* After `free` or `realloc` we use the old address only as a key. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC diagnostic ignored "-Wuse-after-free"
#endif

/* Too large for any lane when it overflows, and then the real call fails. */
static inline size_t product(size_t count, size_t each)
{
    size_t size;
    return __builtin_mul_overflow(count, each, &size) ? SIZE_MAX : size;
}

__attribute__((noinline)) static void *malloc_crossing(size_t size)
{
    RETURN_COUNTED(malloc(size), size);
}

void *hook_malloc(size_t size)
{
    return countdown_fits(size) ? malloc(size) : malloc_crossing(size);
}

void *hook_calloc(size_t count, size_t each)
{
    RETURN_COUNTED(calloc(count, each), product(count, each));
}

/* glibc's reallocarray comes here too, through its own slot. */
void *hook_realloc(void *old, size_t size)
{
    char local;
    void *aside = set_sample_aside(old, &local);
    int64_t left = countdown_suspend();
    void *block = realloc(old, size);
    settle_sample(aside, old, block != NULL || size == 0);
    countdown_resume(left, block, size, MEMORY_MALLOC);
    return block;
}

__attribute__((noinline)) static void free_sampled(void *block)
{
    recorders_forget(block);
    free(block);
}

void hook_free(void *block)
{
    if (UNLIKELY(may_be_sampled(block)))
        free_sampled(block);
    else
        free(block);
}
