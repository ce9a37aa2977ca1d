#include "linux/trace/ages.h"

#include "hooks/frees.h"
#include "linux/system.h"
#include "sampler/pages.h"

enum { GRAIN = 16, SPAN_BITS = 30, SPAN_COUNT = 1 << 18, SHADOW_SIZE = (1 << SPAN_BITS) / GRAIN };

/* Never unmapped, because another thread may be in the hook. */
static uint8_t *shadows[SPAN_COUNT];
static bool is_watching;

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

static void forget(const void *block)
{
    uint8_t *shadow = *shadow_of(block);
    /* Writing a zero would make a page of the shadow real. */
    if (shadow != NULL && shadow[offset_of(block)] != 0)
        shadow[offset_of(block)] = 0;
}

static void forget_all(void)
{
    for (size_t span = 0; span < SPAN_COUNT; span++) {
        if (shadows[span] != NULL)
            system_zero_pages(shadows[span], SHADOW_SIZE);
    }
}

void ages_watch(void)
{
    is_watching = true;
    if (!frees_watch(forget))
        forget_all();
}

void ages_stop(void)
{
    if (!is_watching)
        return;
    is_watching = false;
    frees_unwatch(forget);
    forget_all();
}
