/* A recorder's live samples, by their address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sampler/store.h"

typedef struct {
    uint64_t address; /* 0 in an empty slot. */
    uint64_t size;
    uint64_t ordinal;
    uint32_t node;
    float excess; /* It stands for `size + excess` bytes. */
} Block;

/* No real block has these bits in its address. One marks a sample that is set aside during a
 * `realloc`, and the other a piece of the page ledger. */
enum { ASIDE_MARK = 1, PIECE_MARK = 2 };

static inline Tally block_tally(const Block *block)
{
    uint64_t bytes = block->size + (uint64_t)block->excess;
    return (Tally){bytes, (uint64_t)(256.0 * (double)bytes / (double)block->size),
                   (double)bytes * (double)(uint64_t)block->excess};
}

/* A hash table. Empty when zeroed. Moving all the blocks to a larger table at once would stop a
 * large program for too long, so a few move with each that is added. */
typedef struct {
    Block *slots;
    size_t capacity;
} BlockTable;

typedef struct {
    BlockTable table, old;
    size_t count, moved; /* The old table's slots before `moved` are empty. */
    bool is_unfiltered;  /* No `free` needs to find these. */
} Blocks;

#define FOR_EACH_SLOT(slots, count, block)                                                         \
    for (Block *block = (slots); block != NULL && block < (slots) + (count); block++)              \
        if (block->address)

#define FOR_EACH_BLOCK(blocks, block)                                                              \
    for (const BlockTable *each_ = &(blocks)->table; each_ <= &(blocks)->old; each_++)             \
        FOR_EACH_SLOT(each_->slots, each_->capacity, block)

/* Numbers the slots from 0, up to `blocks_slot_count`. */
size_t blocks_slot_number(const Blocks *blocks, const Block *block);
static inline size_t blocks_slot_count(const Blocks *blocks)
{
    return blocks->table.capacity + blocks->old.capacity;
}

void blocks_free(Blocks *blocks);

Block *blocks_find(const Blocks *blocks, uintptr_t address);
/* The address must not be there yet. False without memory. */
bool blocks_add(Blocks *blocks, Block block);
void blocks_remove(Blocks *blocks, Block *block);

/* How many sampled blocks, of all recorders, hash to each place. `free` reads it without the
 * lock, and nearly always learns that it has nothing to do. */
enum { FILTER_SIZE = 1 << 20 };
extern __attribute__((visibility("hidden"))) uint8_t block_filter[FILTER_SIZE];

static inline uint8_t *filter_entry(uintptr_t address)
{
    return &block_filter[(uint32_t)(address ^ address >> 12) >> 4 & (FILTER_SIZE - 1)];
}

static inline bool may_be_sampled(const void *block)
{
    return __atomic_load_n(filter_entry((uintptr_t)block), __ATOMIC_RELAXED) != 0;
}

/* Takes a stopped recorder's blocks out of the filter. */
void filter_remove_all(const Blocks *blocks);
void filter_clear(void);
