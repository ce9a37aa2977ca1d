#include "linux/memory/allocators.h"

#include <dlfcn.h>

#include "cpython/pools.h"
#include "linux/system.h"

/* A heap of this size takes the allocators a millisecond or two. */
#define QUICKLY_WALKED (UINT64_C(48) << 20)

/* glibc's `struct mallinfo2`, which older headers lack. */
typedef struct {
    size_t arena, free_chunks, fast_chunks, mappings, mapped, unused, fast, used, free, top;
} MallocInfo;

static MallocInfo (*read_malloc_info)(void);

/* How much more they had than we knew of, when we last asked. */
static struct {
    bool is_known;
    int64_t in_pools, in_malloc_heaps, mapped_by_malloc, in_arenas;
} unseen;

void allocators_ask(RssReading *reading, bool with_pools)
{
    PoolUse pools = with_pools ? pools_measure() : (PoolUse){0};
    MallocInfo info = read_malloc_info ? read_malloc_info() : (MallocInfo){0};
    reading->pools_used = pools.used;
    reading->pools_free = pools.free;
    reading->malloc_used = info.used;
    reading->malloc_mapped = info.mapped;
    reading->malloc_free = info.free;
}

static uint64_t sum(int64_t difference, uint64_t sampled)
{
    return difference + (int64_t)sampled > 0 ? (uint64_t)difference + sampled : 0;
}

bool allocators_reconcile(RssReading *reading, SampledHeaps sampled, bool was_asked)
{
    int64_t arenas = pools_arena_growth;
    if (was_asked) {
        unseen.is_known = true;
        unseen.in_malloc_heaps = (int64_t)(reading->malloc_used - sampled.in_malloc_heaps);
        unseen.mapped_by_malloc = (int64_t)(reading->malloc_mapped - sampled.mapped_by_malloc);
    } else if (unseen.is_known && read_malloc_info != NULL) {
        reading->malloc_used = sum(unseen.in_malloc_heaps, sampled.in_malloc_heaps);
        reading->malloc_mapped = sum(unseen.mapped_by_malloc, sampled.mapped_by_malloc);
    }
    if (reading->pools_used != 0) {
        unseen.in_pools = (int64_t)(reading->pools_used - sampled.in_pools);
        unseen.in_arenas = (int64_t)(reading->pools_used + reading->pools_free) - arenas;
    } else if (unseen.in_pools != 0) {
        uint64_t whole = sum(unseen.in_arenas, (uint64_t)arenas);
        uint64_t used = sum(unseen.in_pools, sampled.in_pools);
        reading->pools_used = used < whole ? used : whole;
        reading->pools_free = whole - reading->pools_used;
    }
    return unseen.is_known;
}

void allocators_begin(void)
{
    if (read_malloc_info == NULL && !(read_malloc_info = dlsym(RTLD_DEFAULT, "mallinfo2")))
        dlerror();
    unseen = (__typeof__(unseen)){0};
    if (system_residency().anonymous < QUICKLY_WALKED) {
        RssReading reading = {0};
        allocators_ask(&reading, true);
        allocators_reconcile(&reading, (SampledHeaps){0}, true);
    }
}
