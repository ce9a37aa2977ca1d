/* Hooks on the virtual functions of Arrow's memory pools, which pyarrow and pandas use. */
#include <dlfcn.h>

#include "linux/hooks/built_in.h"
#include "sampler/recorder.h"

/* On x86-64, the place for an `arrow::Status` is a hidden first argument. Null there means OK. */
typedef void **Allocate(void **status, void *pool, int64_t size, int64_t alignment, void **block);
typedef void **Reallocate(void **status, void *pool, int64_t old_size, int64_t size,
                          int64_t alignment, void **block);
typedef void Free(void *pool, void *block, int64_t size, int64_t alignment);

enum { ALLOCATE, REALLOCATE, FREE, FUNCTION_COUNT, MOST_POOLS = 8, LONGEST_TABLE = 16 };

static struct {
    void **table;
    void *functions[FUNCTION_COUNT];
} pools[MOST_POOLS];
static int pool_count;

static inline void *original(void *pool, int function)
{
    int at = 0;
    while (at < pool_count - 1 && pools[at].table != *(void ***)pool)
        at++;
    return pools[at].functions[function];
}

static void **hook_allocate(void **status, void *pool, int64_t size, int64_t alignment,
                            void **block)
{
    int64_t left = countdown_suspend();
    ((Allocate *)original(pool, ALLOCATE))(status, pool, size, alignment, block);
    countdown_resume(left, *status ? NULL : *block, (size_t)size, MEMORY_LIBRARY);
    return status;
}

static void **hook_reallocate(void **status, void *pool, int64_t old_size, int64_t size,
                              int64_t alignment, void **block)
{
    char local;
    void *old = *block, *aside = set_sample_aside(old, &local);
    int64_t left = countdown_suspend();
    ((Reallocate *)original(pool, REALLOCATE))(status, pool, old_size, size, alignment, block);
    settle_sample(aside, old, *status == NULL);
    countdown_resume(left, *status ? NULL : *block, (size_t)size, MEMORY_LIBRARY);
    return status;
}

static void hook_free(void *pool, void *block, int64_t size, int64_t alignment)
{
    if (UNLIKELY(may_be_sampled(block)))
        recorders_forget(block);
    ((Free *)original(pool, FREE))(pool, block, size, alignment);
}

/* The real pools' classes are private, but all share one layout with the public ProxyMemoryPool.
 * The linker's names for its functions spell out their arguments, so finding them checks those. */
static bool find_positions(void *handle, int positions[FUNCTION_COUNT])
{
    static const char *const NAMES[FUNCTION_COUNT] = {
        "_ZN5arrow15ProxyMemoryPool8AllocateEllPPh",
        "_ZN5arrow15ProxyMemoryPool10ReallocateElllPPh",
        "_ZN5arrow15ProxyMemoryPool4FreeEPhll",
    };
    void **table = dlsym(handle, "_ZTVN5arrow15ProxyMemoryPoolE");
    for (int function = 0; table != NULL && function < FUNCTION_COUNT; function++) {
        void *address = dlsym(handle, NAMES[function]);
        int at = 0;
        /* An object points two words into its table. */
        while (address != NULL && at < LONGEST_TABLE && table[2 + at] != address)
            at++;
        if (address == NULL || at == LONGEST_TABLE)
            return false;
        positions[function] = at;
    }
    return table != NULL;
}

static bool add_pool(Library *library, void **(*get_pool)(void **status, void **pool),
                     const int positions[])
{
    static void *const HOOKS[FUNCTION_COUNT] = {hook_allocate, hook_reallocate, hook_free};
    void *status = NULL, *pool = NULL;
    if (get_pool == NULL || *get_pool(&status, &pool) != NULL || pool == NULL ||
        pool_count == MOST_POOLS)
        return false;
    void **table = *(void ***)pool;
    for (int function = 0; function < FUNCTION_COUNT; function++) {
        void **place = table + positions[function];
        if (!elf_holds(&library->elf, place) || !elf_holds(&library->elf, *place))
            return false;
        pools[pool_count].functions[function] = *place;
    }
    pools[pool_count++].table = table;
    for (int function = 0; function < FUNCTION_COUNT; function++)
        built_in_add(library, table + positions[function], HOOKS[function]);
    return true;
}

/* The system pool is left out, since it calls malloc. */
static bool add_pools(Library *library, void *handle)
{
    int positions[FUNCTION_COUNT];
#ifndef __x86_64__
    return false; /* ARM64 passes the place for a Status in a register that C cannot name. */
#endif
    if (!find_positions(handle, positions))
        return false;
    return add_pool(library, dlsym(handle, "_ZN5arrow20mimalloc_memory_poolEPPNS_10MemoryPoolE"),
                    positions) |
           add_pool(library, dlsym(handle, "_ZN5arrow20jemalloc_memory_poolEPPNS_10MemoryPoolE"),
                    positions);
}

Finding arrow_find(Library *library, void *handle)
{
    if (!elf_holds(&library->elf, dlsym(handle, "_ZN5arrow19default_memory_poolEv")))
        return ALLOCATOR_ABSENT;
    return add_pools(library, handle) ? ALLOCATOR_FOUND : ALLOCATOR_NOT_UNDERSTOOD;
}
