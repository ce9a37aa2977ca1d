#include "platform/pages.h"

#include <stdatomic.h>

#include "platform/system.h"

enum { MOST_LISTED = 256 };

/* Only for `pages_resident`, so a mapping that finds no room here does no harm. */
static struct {
    void *_Atomic start;
    atomic_size_t size;
} listed[MOST_LISTED];

void *pages_new(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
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

void pages_free(void *pages, size_t size)
{
    if (pages == NULL)
        return;
    for (int i = 0; i < MOST_LISTED; i++) {
        if (listed[i].start == pages) {
            listed[i].size = 0;
            listed[i].start = NULL;
            break;
        }
    }
    munmap(pages, size);
}

uint64_t pages_resident(void)
{
    uint64_t total = 0;
    for (int i = 0; i < MOST_LISTED; i++)
        total += system_resident_bytes((uintptr_t)listed[i].start, listed[i].size);
    return total;
}
