#include "sampler/blocks.h"

#include <string.h>

#include "platform/pages.h"
#include "platform/system.h"

enum { FIRST_CAPACITY = 512 };

_Alignas(4096) uint8_t block_filter[FILTER_SIZE];

/* A count that has reached its limit stays there. */
static void filter_count(uintptr_t address, int change)
{
    uint8_t *entry = filter_entry(address);
    if (*entry != UINT8_MAX)
        __atomic_store_n(entry, (uint8_t)(*entry + change), __ATOMIC_RELAXED);
}

void filter_remove_all(const Blocks *blocks)
{
    for (size_t i = 0; i < blocks->capacity; i++) {
        if (blocks->slots[i].address)
            filter_count(blocks->slots[i].address, -1);
    }
}

void filter_clear(void)
{
    if (!system_drop_pages(block_filter, FILTER_SIZE))
        memset(block_filter, 0, FILTER_SIZE);
}

void blocks_free(Blocks *blocks)
{
    pages_free(blocks->slots, blocks->capacity * sizeof(Block));
    *blocks = (Blocks){0};
}

static Blocks larger_than(const Blocks *blocks)
{
    size_t capacity = blocks->capacity ? blocks->capacity * 2 : FIRST_CAPACITY;
    return (Blocks){pages_new(capacity * sizeof(Block)), capacity, blocks->count,
                    blocks->is_unfiltered};
}

static size_t home_of(const Blocks *blocks, uintptr_t address)
{
    return (size_t)(address * UINT64_C(0x9E3779B97F4A7C15) >> 32) & (blocks->capacity - 1);
}

static Block *slot_for(const Blocks *blocks, uintptr_t address)
{
    size_t at = home_of(blocks, address);
    while (blocks->slots[at].address && blocks->slots[at].address != address)
        at = (at + 1) & (blocks->capacity - 1);
    return &blocks->slots[at];
}

Block *blocks_find(const Blocks *blocks, uintptr_t address)
{
    if (blocks->count == 0)
        return NULL;
    Block *slot = slot_for(blocks, address);
    return slot->address ? slot : NULL;
}

bool blocks_add(Blocks *blocks, Block block)
{
    if (blocks->count >= blocks->capacity / 8 * 5) {
        Blocks larger = larger_than(blocks);
        if (larger.slots == NULL)
            return false;
        for (size_t i = 0; i < blocks->capacity; i++) {
            if (blocks->slots[i].address)
                *slot_for(&larger, blocks->slots[i].address) = blocks->slots[i];
        }
        blocks_free(blocks);
        *blocks = larger;
    }
    *slot_for(blocks, block.address) = block;
    blocks->count++;
    if (!blocks->is_unfiltered)
        filter_count(block.address, +1);
    return true;
}

void blocks_remove(Blocks *blocks, Block *block)
{
    if (!blocks->is_unfiltered)
        filter_count(block->address, -1);
    blocks->count--;
    /* Close the gap with each later block that probed past it. */
    size_t mask = blocks->capacity - 1, gap = (size_t)(block - blocks->slots);
    for (size_t at = (gap + 1) & mask; blocks->slots[at].address; at = (at + 1) & mask) {
        if (((at - home_of(blocks, blocks->slots[at].address)) & mask) >= ((at - gap) & mask)) {
            blocks->slots[gap] = blocks->slots[at];
            gap = at;
        }
    }
    blocks->slots[gap].address = 0;
}

static size_t first_ending_after(const Blocks *mappings, uintptr_t address)
{
    size_t low = 0, high = mappings->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (mappings->slots[middle].address + mappings->slots[middle].size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Block *mappings_find(const Blocks *mappings, uintptr_t start, uintptr_t end)
{
    size_t at = first_ending_after(mappings, start);
    return at < mappings->count && mappings->slots[at].address < end ? &mappings->slots[at] : NULL;
}

bool mappings_add(Blocks *mappings, Block mapping)
{
    if (mappings->count == mappings->capacity) {
        Blocks larger = larger_than(mappings);
        if (larger.slots == NULL)
            return false;
        if (mappings->count)
            memcpy(larger.slots, mappings->slots, mappings->count * sizeof(Block));
        blocks_free(mappings);
        *mappings = larger;
    }
    size_t at = first_ending_after(mappings, mapping.address);
    Block *slot = &mappings->slots[at];
    memmove(slot + 1, slot, (mappings->count++ - at) * sizeof(Block));
    *slot = mapping;
    return true;
}

void mappings_remove(Blocks *mappings, Block *mapping)
{
    Block *last = &mappings->slots[--mappings->count];
    memmove(mapping, mapping + 1, (size_t)(last - mapping) * sizeof(Block));
    last->address = 0;
}
