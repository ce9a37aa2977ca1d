/* Blocks that do not overlap, found by any address in them: mappings, and areas of memory. */
#pragma once

#include "sampler/blocks.h"

/* A treap. Empty when zeroed. */
typedef struct {
    Block *slots; /* Slot 0 is never used. */
    uint32_t (*children)[2];
    uint32_t capacity, used, count, root, first_free;
} Ranges;

#define FOR_EACH_RANGE(ranges, block) FOR_EACH_SLOT((ranges)->slots, (ranges)->used, block)

void ranges_free(Ranges *ranges);

/* The first that overlaps the range. */
Block *ranges_find(const Ranges *ranges, uintptr_t start, uintptr_t end);
/* False without memory. It moves the slots, but nothing else does. */
bool ranges_add(Ranges *ranges, Block range);
void ranges_remove(Ranges *ranges, Block *range);

/* Takes a range out of the first block that overlaps it, and keeps what is left on either side.
 * Gives the whole block as it was. False if there is none. */
bool ranges_cut(Ranges *ranges, uintptr_t start, uintptr_t end, Block *whole, Block rest[2]);
