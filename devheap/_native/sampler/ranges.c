#include "sampler/ranges.h"

#include "sampler/pages.h"

enum { FIRST_CAPACITY = 512, LOWER = 0, HIGHER = 1 };

static uint32_t priority_of(uint32_t slot)
{
    uint64_t bits = slot * UINT64_C(0x9E3779B97F4A7C15);
    return (uint32_t)((bits ^ bits >> 29) * UINT64_C(0xBF58476D1CE4E5B9) >> 32);
}

void ranges_free(Ranges *ranges)
{
    pages_free(ranges->slots, ranges->capacity * sizeof *ranges->slots);
    pages_free(ranges->children, ranges->capacity * sizeof *ranges->children);
    *ranges = (Ranges){0};
}

Block *ranges_find(const Ranges *ranges, uintptr_t start, uintptr_t end)
{
    Block *first = NULL;
    for (uint32_t at = ranges->root; at != 0;) {
        Block *range = &ranges->slots[at];
        bool is_before = range->address + range->size <= start;
        first = is_before ? first : range;
        at = ranges->children[at][is_before ? HIGHER : LOWER];
    }
    return first != NULL && first->address < end ? first : NULL;
}

static bool grow(Ranges *ranges)
{
    size_t old = ranges->capacity, new = old ? old * 2 : FIRST_CAPACITY;
    size_t links = sizeof *ranges->children;
    void *children = pages_resize(ranges->children, old * links, new * links);
    if (children == NULL)
        return false;
    Block *slots = pages_resize(ranges->slots, old * sizeof(Block), new * sizeof(Block));
    if (slots == NULL) {
        ranges->children = pages_resize(children, new * links, old * links);
        return false;
    }
    ranges->slots = slots;
    ranges->children = children;
    ranges->capacity = (uint32_t)new;
    ranges->used += old == 0;
    return true;
}

bool ranges_add(Ranges *ranges, Block range)
{
    if (ranges->first_free == 0 && ranges->used == ranges->capacity && !grow(ranges))
        return false;
    uint32_t slot = ranges->first_free ? ranges->first_free : ranges->used++;
    uint32_t (*children)[2] = ranges->children, *link = &ranges->root;
    ranges->first_free = ranges->first_free ? children[slot][LOWER] : 0;
    ranges->slots[slot] = range;
    ranges->count++;
    while (*link != 0 && priority_of(*link) > priority_of(slot))
        link = &children[*link][range.address > ranges->slots[*link].address];
    /* Split what hung there into the new slot's two sides. */
    uint32_t *sides[2] = {&children[slot][LOWER], &children[slot][HIGHER]};
    for (uint32_t at = *link; at != 0;) {
        int side = ranges->slots[at].address > range.address;
        *sides[side] = at;
        sides[side] = &children[at][!side];
        at = *sides[side];
    }
    *sides[LOWER] = *sides[HIGHER] = 0;
    *link = slot;
    return true;
}

void ranges_remove(Ranges *ranges, Block *range)
{
    uint32_t slot = (uint32_t)(range - ranges->slots);
    uint32_t (*children)[2] = ranges->children, *link = &ranges->root;
    while (*link != slot)
        link = &children[*link][range->address > ranges->slots[*link].address];
    uint32_t sides[2] = {children[slot][LOWER], children[slot][HIGHER]};
    while (sides[LOWER] != 0 && sides[HIGHER] != 0) {
        int side = priority_of(sides[HIGHER]) > priority_of(sides[LOWER]);
        *link = sides[side];
        link = &children[sides[side]][!side];
        sides[side] = *link;
    }
    *link = sides[LOWER] | sides[HIGHER];
    range->address = 0;
    children[slot][LOWER] = ranges->first_free;
    ranges->first_free = slot;
    ranges->count--;
}

bool ranges_cut(Ranges *ranges, uintptr_t start, uintptr_t end, Block *whole, Block rest[2])
{
    Block *found = ranges_find(ranges, start, end);
    if (found == NULL)
        return false;
    *whole = rest[LOWER] = rest[HIGHER] = *found;
    ranges_remove(ranges, found);
    uintptr_t limit = whole->address + whole->size;
    rest[LOWER].size = start > whole->address ? start - whole->address : 0;
    rest[HIGHER].size = end < limit ? limit - end : 0;
    rest[HIGHER].address = end;
    for (int side = LOWER; side <= HIGHER; side++) {
        if (rest[side].size > 0 && !ranges_add(ranges, rest[side]))
            rest[side].size = 0;
    }
    return true;
}
