#include "sampler/pages.h"

#include <stdatomic.h>

#include "system/system.h"

enum { MOST_LISTED = 256 };

/* Only for `pages_visit`, so a mapping that finds no room here does no harm. */
static struct {
    void *_Atomic start;
    atomic_size_t size;
} listed[MOST_LISTED];

static void *list(void *pages, size_t size)
{
    if (pages == NULL)
        return NULL;
    for (int i = 0; i < MOST_LISTED; i++) {
        void *empty = NULL;
        if (!listed[i].start && atomic_compare_exchange_strong(&listed[i].start, &empty, pages)) {
            listed[i].size = size;
            break;
        }
    }
    return pages;
}

static void unlist(void *pages)
{
    for (int i = 0; i < MOST_LISTED; i++) {
        if (listed[i].start == pages) {
            listed[i].size = 0;
            listed[i].start = NULL;
            break;
        }
    }
}

void *pages_new(size_t size)
{
    return list(system_map(size, MAP_OWN), size);
}

void *pages_resize(void *pages, size_t old_size, size_t size)
{
    if (pages == NULL)
        return pages_new(size);
    unlist(pages);
    void *moved = list(system_remap(pages, old_size, size), size);
    if (moved == NULL)
        list(pages, old_size);
    return moved;
}

void pages_free(void *pages, size_t size)
{
    if (pages == NULL)
        return;
    unlist(pages);
    system_unmap(pages, size);
}

void pages_visit(void (*visit)(uintptr_t start, size_t size, void *), void *context)
{
    for (int i = 0; i < MOST_LISTED; i++) {
        if (listed[i].start != NULL)
            visit((uintptr_t)listed[i].start, listed[i].size, context);
    }
}
