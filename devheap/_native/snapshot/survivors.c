#include <Python.h>

#include "snapshot/survivors.h"

#include <stdatomic.h>
#include <sys/mman.h>

/* Each 4 GiB region has 32 MiB of bits, of which only the pages in use become real. */
enum { GRAIN_BITS = 4, REGION_BITS = 32, REGION_COUNT = 1 << 16 };
static const size_t BITMAP_SIZE = (size_t)1 << (REGION_BITS - GRAIN_BITS - 3);

static _Atomic(atomic_uchar *) bitmaps[REGION_COUNT];
static PyMemAllocatorEx inner;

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

static inline void forget_block(const void *block)
{
    if (has_survived(block))
        atomic_fetch_and_explicit(byte_of(block), ~bit_of(block), memory_order_relaxed);
}

static void free_and_notice(void *context, void *block)
{
    forget_block(block);
    inner.free(context, block);
}

static void *resize_and_notice(void *context, void *block, size_t size)
{
    forget_block(block);
    return inner.realloc(context, block, size);
}

/* Other hooks may lie above ours, so only a real `free` shows whether it is still in the chain. */
static bool hook_is_called(void)
{
    void *probe = PyObject_Malloc(1 << GRAIN_BITS);
    if (probe == NULL)
        return true;
    watch_block(probe);
    uintptr_t address = (uintptr_t)probe;
    PyObject_Free(probe);
    return !has_survived((void *)address);
}

void survivors_start(void)
{
    if (inner.free && hook_is_called())
        return;
    PyMemAllocatorEx allocator;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    if (allocator.free == free_and_notice || allocator.realloc == resize_and_notice)
        return;
    inner = allocator;
    allocator.realloc = resize_and_notice;
    allocator.free = free_and_notice;
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
}

void survivors_resume(void)
{
    if (inner.free)
        survivors_start();
}
