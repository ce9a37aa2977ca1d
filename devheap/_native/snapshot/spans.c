#include "snapshot/spans.h"

#include "snapshot/block_layouts.h"

enum { LARGEST_POOLED = 512, LONGEST_GUESS = 128 * 1024 };

static void add_region(const Area *area, void *context)
{
    Spans *spans = context;
    Region *last = spans->regions.count ? &spans->regions.items[spans->regions.count - 1] : NULL;
    if (area->start >= spans->image_end)
        spans->image_end = memory_map_end_of_image(area);
    if (last && last->end == area->start && area->kind == AREA_MALLOC_HEAP &&
        last->kind == area->kind) {
        last->end = area->end; /* A fork splits the first heap in two. */
        last->resident += area->resident;
    } else if (area->anonymous) {
        Region region = {area->start,      area->end,  area->resident,
                         spans->image_end, area->kind, false};
        spans->out_of_memory |= !LIST_APPEND(spans->regions, region);
    }
}

static Region *region_of(const Spans *spans, uintptr_t address)
{
    for (size_t low = 0, high = spans->regions.count; low < high;) {
        Region *middle = &spans->regions.items[(low + high) / 2];
        if (address < middle->start)
            high = (low + high) / 2;
        else if (address >= middle->end)
            low = (low + high) / 2 + 1;
        else
            return middle;
    }
    return NULL;
}

static uint32_t *slot_for(const Spans *spans, uintptr_t address)
{
    size_t mask = spans->slot_count - 1, slot = address * UINT64_C(0x9E3779B97F4A7C15) >> 32 & mask;
    while (spans->slots[slot] && spans->all.items[spans->slots[slot] - 1].address != address)
        slot = (slot + 1) & mask;
    return &spans->slots[slot];
}

static bool make_room(Spans *spans)
{
    if (2 * (spans->all.count - spans->sorted) < spans->slot_count)
        return true;
    size_t count = spans->slot_count ? 2 * spans->slot_count : 1 << 12;
    uint32_t *slots = scratch_new(count, sizeof *slots);
    if (slots == NULL)
        return false;
    scratch_free(spans->slots);
    spans->slots = slots;
    spans->slot_count = count;
    for (size_t index = spans->sorted; index < spans->all.count; index++)
        *slot_for(spans, spans->all.items[index].address) = (uint32_t)index + 1;
    return true;
}

static Span *add_unsorted(Spans *spans, uintptr_t address, size_t size, SpanKind kind)
{
    Span span = {.address = address, .size = size, .kind = kind};
    if (!make_room(spans) || !LIST_APPEND(spans->all, span)) {
        spans->out_of_memory = true;
        return NULL;
    }
    *slot_for(spans, address) = (uint32_t)spans->all.count;
    return &spans->all.items[spans->all.count - 1];
}

Span *spans_find(const Spans *spans, uintptr_t address)
{
    Span *all = spans->all.items;
    size_t low = 0;
    for (size_t high = spans->sorted; low < high;) {
        if (all[(low + high) / 2].address <= address)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    if (low && address - all[low - 1].address < all[low - 1].size)
        return &all[low - 1];
    uint32_t number = spans->slots ? *slot_for(spans, address) : 0;
    return number ? &all[number - 1] : NULL;
}

Span *spans_discover(Spans *spans, uintptr_t address)
{
    Span *known = spans_find(spans, address);
    const Region *region = known ? NULL : region_of(spans, address);
    if (region == NULL || (region->kind != AREA_ANONYMOUS && !region->is_other_allocator))
        return known;
    size_t size;
    if ((size = glibc_mapped_size(spans->cache, address)) ||
        is_in_pymalloc(spans->cache, address, &size))
        return size ? add_unsorted(spans, address, size, SPAN_EXACT) : NULL;
    if (!region->is_other_allocator)
        return NULL;
    return add_unsorted(spans, address, LONGEST_GUESS, SPAN_GUESSED);
}

static void add_chunk(void *context, uintptr_t block, size_t size)
{
    Spans *spans = context;
    spans->out_of_memory |= !LIST_APPEND(spans->all, (Span){.address = block, .size = size});
}

static void add_sample(Spans *spans, const Block *block, MemoryKind memory)
{
    bool is_small_object = memory == MEMORY_PYTHON && block->size <= LARGEST_POOLED;
    if (!may_be_pointer(block->address) || is_small_object || spans_find(spans, block->address))
        return;
    Span span = {.address = block->address, .size = block->size};
    Region *region = region_of(spans, block->address);
    if (!glibc_mapped_size(spans->cache, block->address)) {
        span.kind = SPAN_SAMPLED;
        if (region && (memory == MEMORY_MALLOC || memory == MEMORY_LIBRARY))
            region->is_other_allocator = true;
    }
    spans->out_of_memory |= !LIST_APPEND(spans->all, span);
}

static void add_samples(Spans *spans, const Recorder *recorder)
{
    countdown_lock();
    FOR_EACH_BLOCK(&recorder->blocks, block)
        add_sample(spans, block, recorder->store.nodes[block->node].memory);
    spans->out_of_memory |= !scratch_sort(spans->all.items, spans->all.count, sizeof(Span));
    spans->sorted = spans->all.count;
    /* A mapping may be an allocator's store, so only a pointer to its very start counts. */
    FOR_EACH_RANGE(&recorder->mappings, mapping)
        add_unsorted(spans, mapping->address, mapping->size, SPAN_EXACT);
    countdown_unlock();

    /* Such an allocator keeps its small blocks in other regions, which may have no sample. */
    Region *regions = spans->regions.items, *end = regions + spans->regions.count;
    for (Region *region = regions; region < end; region++)
        spans->has_other_allocator |= region->is_other_allocator;
    for (Region *region = regions; region < end; region++)
        region->is_other_allocator |= spans->has_other_allocator && region->kind == AREA_RESERVED;
}

void spans_open(Spans *spans, const Recorder *recorder)
{
    if (!peek_works() || !memory_map_visit(add_region, spans, 0))
        return;
    if ((spans->cache = scratch_new(1, sizeof *spans->cache)) == NULL) {
        spans->out_of_memory = true;
        return;
    }
    for (size_t index = 0; index < spans->regions.count; index++) {
        const Region *region = &spans->regions.items[index];
        if (region->kind == AREA_MALLOC_HEAP)
            visit_glibc_heap(spans->cache, region->start, region->end, add_chunk, spans);
    }
    spans->sorted = spans->all.count;
    if (recorder)
        add_samples(spans, recorder);
}

void spans_close(Spans *spans)
{
    LIST_CLEAR(spans->regions);
    LIST_CLEAR(spans->all);
    scratch_free(spans->slots);
    scratch_free(spans->cache);
    *spans = (Spans){0};
}
