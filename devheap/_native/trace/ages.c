#include <Python.h>

#include "trace/ages.h"

#include "hooks/hooks.h"
#include "platform/pages.h"
#include "platform/system.h"

enum { GRAIN = 16, SPAN_BITS = 30, SPAN_COUNT = 1 << 18, SHADOW_SIZE = (1 << SPAN_BITS) / GRAIN };

/* Never unmapped, because another thread may be in the hook. */
static uint8_t *shadows[SPAN_COUNT];
static void (*inner_free)(void *, void *);
static bool watching;

static inline uint8_t **shadow_of(const void *block)
{
    return &shadows[((uint64_t)(uintptr_t)block >> SPAN_BITS) % SPAN_COUNT];
}

static inline size_t offset_of(const void *block)
{
    return (uintptr_t)block / GRAIN % SHADOW_SIZE;
}

uint8_t *age_of(const void *block)
{
    uint8_t **shadow = shadow_of(block);
    if (*shadow == NULL && (*shadow = pages_new(SHADOW_SIZE)) == NULL)
        return NULL;
    return *shadow + offset_of(block);
}

static void forget_and_free(void *context, void *block)
{
    uint8_t *shadow = *shadow_of(block);
    /* Writing a zero would make a page of the shadow real. */
    if (shadow != NULL && shadow[offset_of(block)] != 0)
        shadow[offset_of(block)] = 0;
    inner_free(context, block);
}

static void forget_all(void)
{
    for (size_t span = 0; span < SPAN_COUNT; span++) {
        if (shadows[span] != NULL)
            system_drop_pages(shadows[span], SHADOW_SIZE);
    }
}

/* Another tool may have put its hook over ours, or have put back the allocator from before it. */
static bool hook_is_in_chain(void)
{
    void *block = PyObject_Malloc(GRAIN);
    uint8_t *age = block ? age_of(block) : NULL;
    if (age != NULL)
        *age = 1;
    PyObject_Free(block);
    return age == NULL || *age == 0;
}

static void install(void)
{
    PyMemAllocatorEx allocator;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    inner_free = allocator.free;
    allocator.free = forget_and_free;
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
}

static void watch(void)
{
    watching = true;
    if (!hook_is_in_chain()) {
        forget_all();
        install();
    }
}

static void stop(void)
{
    watching = false;
    PyMemAllocatorEx allocator;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    if (allocator.free == forget_and_free) {
        allocator.free = inner_free;
        PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    }
    if (inner_free != NULL)
        forget_all();
}

void ages_watch(void)
{
    hooks_change(watch);
}

void ages_stop(void)
{
    hooks_change(stop);
}

void ages_resume(void)
{
    if (watching && !hook_is_in_chain())
        install();
}
