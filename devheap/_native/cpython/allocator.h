/* pymalloc, Python's allocator for small blocks. All of these need the GIL. */
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

enum { LARGEST_POOLED = 512, POOL_ALIGNMENT = 16 };

/* True if small objects come from pymalloc, with no debug hook or other hook around it. */
bool allocator_is_plain_pymalloc(void);

/* The header of one of pymalloc's pools. */
typedef struct Pool {
    unsigned used_count;
    void **first_free;
    struct Pool *next, *previous;
    unsigned arena, size_class, first_untouched, last_block;
} Pool;

/* Until `pools_find` has succeeded, these say that no pool has room. */
extern __attribute__((visibility("hidden"))) Pool *const *pools_in_use;
extern __attribute__((visibility("hidden"))) const int64_t *next_interpreter_id;

/* Finds the main interpreter's pools, and proves that `pools_take` does just what `pymalloc`
 * does. */
void pools_find(const PyMemAllocatorEx *pymalloc);

/* pymalloc's usual path, which an optimised Python has inlined until it is hooked. Doing it here
 * saves a call. `size` is from 1 to LARGEST_POOLED. NULL if pymalloc must do the work. */
static inline void *pools_take(size_t size)
{
    /* From 3.12 a subinterpreter may have pools of its own. */
    if (PY_VERSION_HEX >= 0x030C0000 && __builtin_expect(*next_interpreter_id != 1, 0))
        return NULL;
    Pool *pool = pools_in_use[(size - 1) / POOL_ALIGNMENT * 2];
    if (__builtin_expect(pool == pool->next, 0))
        return NULL;
    void **block = pool->first_free, **next = *block;
    if (__builtin_expect(next == NULL, 0)) {
        if (pool->first_untouched > pool->last_block)
            return NULL;
        next = (void **)((char *)pool + pool->first_untouched);
        *next = NULL;
        pool->first_untouched += (pool->size_class + 1) * POOL_ALIGNMENT;
    }
    pool->first_free = next;
    pool->used_count++;
    return block;
}
