#include "snapshot/survivors.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include "hooks/frees.h"

/* Each 4 GiB region has two bitmaps of 32 MiB, of which only the pages in use become real. */
enum { GRAIN_BITS = 4, REGION_BITS = 32, REGION_COUNT = 1 << 16 };
static const size_t BITMAP_SIZE = (size_t)1 << (REGION_BITS - GRAIN_BITS - 3);
#define NO_BITMAPS ((atomic_uchar *)MAP_FAILED)

static _Atomic(atomic_uchar *) bitmaps[REGION_COUNT];
static bool current; /* Which of the two is being filled. */

static inline _Atomic(atomic_uchar *) *bitmaps_of(const void *block)
{
    return &bitmaps[((uint64_t)(uintptr_t)block >> REGION_BITS) % REGION_COUNT];
}

static inline size_t byte_of(const void *block, bool which)
{
    return which * BITMAP_SIZE + ((uint32_t)(uintptr_t)block >> (GRAIN_BITS + 3));
}

static inline unsigned char bit_of(const void *block)
{
    return 1 << ((uintptr_t)block >> GRAIN_BITS & 7);
}

static inline bool is_set(const void *block, bool which)
{
    atomic_uchar *pair = atomic_load_explicit(bitmaps_of(block), memory_order_relaxed);
    return pair == NO_BITMAPS || /* Its objects will seem new each time. */
           (pair && atomic_load_explicit(pair + byte_of(block, which), memory_order_relaxed) &
                        bit_of(block));
}

static void note_free(const void *block)
{
    if (block == NULL || is_set(block, current))
        return;
    atomic_uchar *pair = atomic_load(bitmaps_of(block)), *none = NULL;
    if (pair == NULL) {
        pair = mmap(NULL, 2 * BITMAP_SIZE, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (!atomic_compare_exchange_strong(bitmaps_of(block), &none, pair) && pair != NO_BITMAPS)
            munmap(pair, 2 * BITMAP_SIZE);
        pair = atomic_load(bitmaps_of(block));
    }
    if (pair != NO_BITMAPS)
        atomic_fetch_or_explicit(pair + byte_of(block, current), bit_of(block),
                                 memory_order_relaxed);
}

static void clear(bool which)
{
    for (size_t region = 0; region < REGION_COUNT; region++) {
        atomic_uchar *pair = atomic_load_explicit(&bitmaps[region], memory_order_relaxed);
        if (pair && pair != NO_BITMAPS)
            madvise(pair + which * BITMAP_SIZE, BITMAP_SIZE, MADV_DONTNEED);
    }
}

void survivors_start(void)
{
    frees_watch(note_free);
}

void survivors_stop(void)
{
    frees_unwatch(note_free);
    clear(current);
}

void survivors_set_aside(void)
{
    current = !current;
}

void survivors_drop_set_aside(void)
{
    clear(!current);
}

bool was_freed_before_walk(const void *block)
{
    return is_set(block, !current);
}

bool was_freed_since_walk(const void *block)
{
    return is_set(block, current);
}
