#include "snapshot/survivors.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include "hooks/frees.h"

/* Each 4 GiB region has 32 MiB of bits, of which only the pages in use become real. */
enum { GRAIN_BITS = 4, REGION_BITS = 32, REGION_COUNT = 1 << 16 };
static const size_t BITMAP_SIZE = (size_t)1 << (REGION_BITS - GRAIN_BITS - 3);

static _Atomic(atomic_uchar *) bitmaps[REGION_COUNT];

static inline size_t region_of(const void *block)
{
    return (size_t)((uint64_t)(uintptr_t)block >> REGION_BITS) % REGION_COUNT;
}

static inline atomic_uchar *byte_of(const void *block)
{
    atomic_uchar *bitmap = atomic_load_explicit(&bitmaps[region_of(block)], memory_order_relaxed);
    return bitmap ? bitmap + ((uint32_t)(uintptr_t)block >> (GRAIN_BITS + 3)) : NULL;
}

static inline unsigned char bit_of(const void *block)
{
    return 1 << ((uintptr_t)block >> GRAIN_BITS & 7);
}

bool has_survived(const void *block)
{
    atomic_uchar *byte = byte_of(block);
    return byte && atomic_load_explicit(byte, memory_order_relaxed) & bit_of(block);
}

void watch_block(const void *block)
{
    if (byte_of(block) == NULL) {
        void *bitmap = mmap(NULL, BITMAP_SIZE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (bitmap == MAP_FAILED)
            return; /* Its objects will seem new each time. */
        atomic_store(&bitmaps[region_of(block)], bitmap);
    }
    atomic_fetch_or_explicit(byte_of(block), bit_of(block), memory_order_relaxed);
}

static void forget_block(const void *block)
{
    if (has_survived(block))
        atomic_fetch_and_explicit(byte_of(block), ~bit_of(block), memory_order_relaxed);
}

void survivors_start(void)
{
    frees_watch(forget_block);
}
