#include "snapshot/pointer_search.h"

/* Anything larger is a sanitizer's shadow, and would take minutes even to pass over. */
#define LARGEST_REGION (UINT64_C(1) << 40)
#define LARGEST_READ_WHOLE (UINT64_C(1) << 30)

static inline uint8_t *filter_of(PointerSearch *search, uintptr_t address, uint8_t *bit)
{
    uint64_t hash = (address >> 3) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    *bit = 1 << hash % 8;
    return &search->filter[hash / 8 % POINTER_FILTER_SIZE];
}

void pointer_search_want(PointerSearch *search, const void *address)
{
    uint8_t bit, *byte = filter_of(search, (uintptr_t)address, &bit);
    *byte |= bit;
}

static void search_range(PointerSearch *search, const Region *region, uintptr_t start,
                         uintptr_t end)
{
    for (size_t size; start < end; start += size) {
        size = end - start < sizeof search->buffer ? end - start : sizeof search->buffer;
        size_t count = peek_bytes(start, search->buffer, size) / sizeof(uint64_t);
        for (size_t index = 0; index < count; index++) {
            uint64_t word = search->buffer[index] & ~UINT64_C(7); /* Frames tag their references. */
            uint8_t bit;
            if (may_be_pointer(word) && *filter_of(search, word, &bit) & bit)
                search->found(search, word, start + index * sizeof word < region->static_end);
        }
    }
}

typedef struct {
    PointerSearch *search;
    const Region *region;
} Searching;

static void search_run(uintptr_t start, uintptr_t end, void *context)
{
    const Searching *searching = context;
    search_range(searching->search, searching->region, start, end);
}

static void search_resident_pages(PointerSearch *search, const Region *region)
{
    if (!memory_map_visit_resident(region->start, region->end, search_run,
                                   &(Searching){search, region}) &&
        region->end - region->start <= LARGEST_READ_WHOLE)
        search_range(search, region, region->start, region->end);
}

void pointer_search_run(PointerSearch *search, const Spans *spans)
{
    for (size_t index = 0; index < spans->regions.count; index++) {
        const Region *region = &spans->regions.items[index];
        uint64_t size = region->end - region->start;
        if (region->resident >= size / 4) /* This also reads what is in swap. */
            search_range(search, region, region->start, region->end);
        else if (size < LARGEST_REGION)
            search_resident_pages(search, region);
    }
}
