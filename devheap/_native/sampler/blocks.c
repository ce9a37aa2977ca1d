#include "sampler/blocks.h"

#include "sampler/pages.h"
#include "system/system.h"

enum { FIRST_CAPACITY = 512, SLOTS_MOVED_AT_ONCE = 16 };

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
    FOR_EACH_BLOCK(blocks, block)
        filter_count(block->address, -1);
}

void filter_clear(void)
{
    system_zero_pages(block_filter, FILTER_SIZE);
}

static void free_table(BlockTable *table)
{
    pages_free(table->slots, table->capacity * sizeof(Block));
    *table = (BlockTable){0};
}

void blocks_free(Blocks *blocks)
{
    free_table(&blocks->table);
    free_table(&blocks->old);
    blocks->count = 0;
}

static size_t home_of(const BlockTable *table, uintptr_t address)
{
    return (size_t)(address * UINT64_C(0x9E3779B97F4A7C15) >> 32) & (table->capacity - 1);
}

static Block *slot_for(const BlockTable *table, uintptr_t address)
{
    size_t at = home_of(table, address);
    while (table->slots[at].address && table->slots[at].address != address)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

Block *blocks_find(const Blocks *blocks, uintptr_t address)
{
    if (blocks->count == 0)
        return NULL;
    Block *slot = slot_for(&blocks->table, address);
    if (slot->address == 0 && blocks->old.slots != NULL)
        slot = slot_for(&blocks->old, address);
    return slot->address ? slot : NULL;
}

static bool is_in(const BlockTable *table, const Block *block)
{
    return ((uintptr_t)block - (uintptr_t)table->slots) / sizeof(Block) < table->capacity;
}

size_t blocks_slot_number(const Blocks *blocks, const Block *block)
{
    return is_in(&blocks->table, block)
               ? (size_t)(block - blocks->table.slots)
               : blocks->table.capacity + (size_t)(block - blocks->old.slots);
}

/* Closes the gap with each later block that probed past it. */
static void empty_slot(BlockTable *table, Block *block)
{
    size_t mask = table->capacity - 1, gap = (size_t)(block - table->slots);
    for (size_t at = (gap + 1) & mask; table->slots[at].address; at = (at + 1) & mask) {
        if (((at - home_of(table, table->slots[at].address)) & mask) >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].address = 0;
}

static void move_some(Blocks *blocks)
{
    for (int i = 0; i < SLOTS_MOVED_AT_ONCE; i++, blocks->moved++) {
        for (Block *block = &blocks->old.slots[blocks->moved]; block->address;) {
            *slot_for(&blocks->table, block->address) = *block;
            empty_slot(&blocks->old, block);
        }
    }
    if (blocks->moved == blocks->old.capacity)
        free_table(&blocks->old);
}

bool blocks_add(Blocks *blocks, Block block)
{
    if (blocks->old.slots != NULL) {
        move_some(blocks);
    } else if (blocks->count >= blocks->table.capacity / 8 * 5) {
        size_t capacity = blocks->table.capacity ? blocks->table.capacity * 2 : FIRST_CAPACITY;
        Block *slots = pages_new(capacity * sizeof(Block));
        if (slots == NULL)
            return false;
        blocks->old = blocks->table;
        blocks->table = (BlockTable){slots, capacity};
        blocks->moved = 0;
    }
    *slot_for(&blocks->table, block.address) = block;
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
    empty_slot(is_in(&blocks->table, block) ? &blocks->table : &blocks->old, block);
}
