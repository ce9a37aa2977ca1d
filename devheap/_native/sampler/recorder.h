/* A recorder is the observer that samples.
 *
 * Its steps are exponentially distributed, so every byte is as likely as any other to be picked,
 * and a block of `size` bytes is sampled with probability p = 1 - exp(-size / interval). It then
 * stands for size / p bytes. With an interval of 32 KiB, 64 bytes stand for 32,800 and 1 MiB for
 * itself. An interval of 1 takes every block as it is.
 */
#pragma once

#include "sampler/backing.h"
#include "sampler/blocks.h"
#include "sampler/countdown.h"
#include "sampler/stacks.h"

enum { STEP_BATCH = 32 };

typedef struct Recorder {
    Observer observer; /* First, so that one pointer is both. */
    struct Recorder *next;
    bool running;
    uint64_t random, last_ordinal;
    uint32_t steps_left;
    uint32_t samples_until_fold; /* Folding is slow, so it waits for this many that find no room. */
    Store store;
    Stacks *stacks;
    union {
        struct {
            Blocks blocks, mappings;
        };
        Blocks tables[2];
    };
    int64_t steps[STEP_BATCH];
    Backing backing;
    /* What a forked child starts again from. */
    Settings settings;
    int pid;
    uintptr_t only_thread; /* If not 0, other threads' allocations are left out. */
    /* For requests.c. */
    struct WaitingSample *waiting;
    uint32_t waiting_count;
    /* For residency/. */
    uint64_t reserved_at_start, private_bytes;
    bool has_last_reading;
} Recorder;

/* Those that are running. */
extern __attribute__((visibility("hidden"))) Recorder *recorders;

#define FOR_EACH_RECORDER(recorder)                                                                \
    for (Recorder *recorder = recorders; recorder != NULL; recorder = recorder->next)              \
        if (recorder->store.header != NULL)

#define FOR_EACH_SAMPLE(recorder, block)                                                           \
    for (const Blocks *table = (recorder)->tables; table < (recorder)->tables + 2; table++)        \
        for (Block *block = table->slots; table->count && block < table->slots + table->capacity;  \
             block++)                                                                              \
            if (block->address)

Recorder *recorder_new(Settings settings, uint64_t seed);
void recorder_free(Recorder *recorder);

/* These need the lock. */
void recorder_start(Recorder *recorder);
void recorder_stop(Recorder *recorder);
void recorders_flag(uint64_t flag);
/* A sealed copy of the store followed by the live blocks, or NULL. Free it with `pages_free`. */
Header *recorder_image(Recorder *recorder, size_t *size);

/* For the files that add or move samples themselves. They too need the lock. */
bool recorder_wants(const Recorder *recorder, const StackCopy *stack, MemoryKind memory);
/* A node, or OWN_WORK. */
uint32_t recorder_find_node(Recorder *recorder, const StackCopy *stack, MemoryKind memory);
bool recorder_rebuild(Recorder *recorder);
/* Must follow any growth: adds to the history, and gives a child its file, when either is due. */
void recorder_keep_up(Recorder *recorder);
bool recorder_is_above_floor(const Recorder *recorder);

/* These take the lock. Each comes before the real call, or another thread could be given the
 * address first. */
void recorders_forget(void *block);
void recorders_move(void *block, void *new_address);
/* True if the range held any recorded mapping. */
bool recorders_unmap(void *start, size_t size);

/* A block that is being resized keeps its sample under an address that no block can have, in
 * case the call fails. Returns that address, or NULL. `local` is any variable of the caller. */
static inline void *set_sample_aside(void *block, void *local)
{
    if (LIKELY(!may_be_sampled(block)))
        return NULL;
    void *aside = (void *)((uintptr_t)local | ASIDE_MARK);
    recorders_move(block, aside);
    return aside;
}

static inline void settle_sample(void *aside, void *block, bool block_is_gone)
{
    if (LIKELY(aside == NULL))
        return;
    if (block_is_gone)
        recorders_forget(aside);
    else
        recorders_move(aside, block);
}
