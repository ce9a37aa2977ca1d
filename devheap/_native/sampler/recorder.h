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
} Recorder;

Recorder *recorder_new(Settings settings, uint64_t seed);
void recorder_free(Recorder *recorder);

/* These need the lock. */
void recorder_start(Recorder *recorder);
void recorder_stop(Recorder *recorder);
void recorders_flag(uint64_t flag);
/* A sealed copy of the store followed by the live blocks, or NULL. Free it with `pages_free`. */
Header *recorder_image(Recorder *recorder, size_t *size);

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
    void *aside = (void *)((uintptr_t)local | 1);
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
