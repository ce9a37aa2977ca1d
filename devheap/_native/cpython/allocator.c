#include "cpython/internals.h"

#include "cpython/allocator.h"

#include "cpython/stack.h"

enum { CLASS_COUNT = LARGEST_POOLED / POOL_ALIGNMENT, POOL_BYTES = 16384, PAGE_BYTES = 4096 };
/* Enough blocks of this size to fill a few pools. */
enum { TRIAL_SIZE = 496, TRIAL_COUNT = 100 };

static Pool no_room = {.next = &no_room}, *no_pools[2 * CLASS_COUNT];
static const int64_t UNKNOWN_ID = 0;
Pool *const *pools_in_use = no_pools;
const int64_t *next_interpreter_id = &UNKNOWN_ID;

bool allocator_is_plain_pymalloc(void)
{
    const char *name = _PyMem_GetCurrentAllocatorName();
    return name != NULL && strcmp(name, "pymalloc") == 0;
}

/* The pools with room are in a ring, whose head lies in pymalloc's table so that its `next` is the
 * table's entry. NULL unless `block` has just come from the first of them. */
static Pool **entry_in_table(const char *block)
{
    /* Reads only the block's own page, in case pools are not as large as we think. */
    if ((uintptr_t)block % POOL_BYTES >= PAGE_BYTES)
        return NULL;
    Pool *pool = (Pool *)(block - (uintptr_t)block % POOL_BYTES);
    bool is_pool = pool->size_class == TRIAL_SIZE / POOL_ALIGNMENT - 1 &&
                   pool->last_block == POOL_BYTES - TRIAL_SIZE &&
                   pool->used_count <= POOL_BYTES / TRIAL_SIZE && pool->first_free != NULL;
    return is_pool && pool->previous->next == pool ? &pool->previous->next : NULL;
}

/* Does `pools_take` and undoes it, and then has pymalloc allocate. NULL if the two differ. */
static void *allocate_both_ways(const PyMemAllocatorEx *pymalloc, Pool *pool, int *agreed)
{
    Pool before = pool != pool->next ? *pool : (Pool){0};
    void *ours = pools_take(TRIAL_SIZE);
    Pool after = ours ? *pool : before;
    if (ours != NULL)
        *pool = before;
    void *theirs = pymalloc->malloc(pymalloc->ctx, TRIAL_SIZE);
    if (ours != NULL)
        *agreed += ours == theirs && memcmp(&after, pool, sizeof after) == 0 ? 1 : -TRIAL_COUNT;
    return theirs;
}

void pools_find(const PyMemAllocatorEx *pymalloc)
{
    static bool was_tried;
    if (no_pools[0] == NULL) {
        for (size_t i = 0; i < Py_ARRAY_LENGTH(no_pools); i++)
            no_pools[i] = &no_room;
    }
    if (was_tried || !interpreter_is_alone())
        return;
    was_tried = true;
#if PY_VERSION_HEX >= 0x030C0000
    if (_PyRuntime.interpreters.head != PyInterpreterState_Main() ||
        _PyRuntime.interpreters.main != PyInterpreterState_Main())
        return;
    next_interpreter_id = &_PyRuntime.interpreters.next_id;
#endif
    void *blocks[TRIAL_COUNT];
    Pool **entry = NULL;
    int agreed = 0;
    for (int i = 0; i < TRIAL_COUNT; i++) {
        blocks[i] = entry ? allocate_both_ways(pymalloc, *entry, &agreed)
                          : pymalloc->malloc(pymalloc->ctx, TRIAL_SIZE);
        if (entry == NULL && blocks[i] != NULL && (entry = entry_in_table(blocks[i])) != NULL)
            pools_in_use = entry - 2 * (TRIAL_SIZE / POOL_ALIGNMENT - 1);
    }
    for (int i = TRIAL_COUNT; i-- > 0;)
        pymalloc->free(pymalloc->ctx, blocks[i]);
    if (agreed < TRIAL_COUNT / 4)
        pools_in_use = no_pools;
}
