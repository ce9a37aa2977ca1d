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
#include "sampler/ranges.h"
#include "sampler/stacks.h"
#include "sampler/waiting.h"

enum { STEP_BATCH = 32 };
/* Blocks of this size or more are checked for pages that were never touched. */
enum { HUGE_BLOCK = 8 << 20 };

typedef struct Recorder {
    Observer observer; /* First, so that one pointer is both. */
    struct Recorder *next;
    bool running;
    uint64_t random, last_ordinal;
    uint32_t steps_left;
    uint32_t samples_until_fold; /* Folding is slow, so it waits for this many that find no room. */
    Store store;
    Stacks *stacks;
    Blocks blocks;
    Blocks huge; /* Has the addresses of those that are, so that they can be found quickly. */
    struct {
        uint64_t time, size, untouched;
        uint32_t node;
    } last_huge; /* The last of them whose pages were checked as it was freed. */
    Ranges mappings;
    Waiting waiting;
    uint32_t counter_count;
    int64_t steps[STEP_BATCH];
    /* What a forked child starts again from. */
    Settings settings;
    int pid;
    uintptr_t only_thread; /* If not 0, other threads' allocations are left out. */
    /* For the readings of RSS. */
    uint64_t reserved_at_start, private_bytes;
    bool has_last_reading;
    bool save_is_due;
    Backing backing;
} Recorder;

/* Those that are running. */
extern __attribute__((visibility("hidden"))) Recorder *recorders;

#define FOR_EACH_RECORDER(recorder)                                                                \
    for (Recorder *recorder = recorders; recorder != NULL; recorder = recorder->next)              \
        if (recorder->store.header != NULL)

#define FOR_EACH_SAMPLE(recorder, block)                                                           \
    for (BlockTable tables_[] = {(recorder)->blocks.table,                                         \
                                 (recorder)->blocks.old,                                           \
                                 {(recorder)->mappings.slots, (recorder)->mappings.used}},         \
                    *each_ = tables_;                                                              \
         each_ < tables_ + 3; each_++)                                                             \
        FOR_EACH_SLOT(each_->slots, each_->capacity, block)

Recorder *recorder_new(Settings settings, uint64_t seed);
void recorder_free(Recorder *recorder);

/* These need the lock. */
void recorder_start(Recorder *recorder);
void recorder_stop(Recorder *recorder);
/* What devheap does from now on, such as a snapshot, adds nothing to the run's time or RSS. */
void recorder_note_last_reading(Recorder *recorder);
void recorders_flag(uint64_t flag);
void recorders_note_full_collection(void);
/* A sealed copy of the store followed by the live blocks, or NULL. Free it with `pages_free`. */
Header *recorder_image(Recorder *recorder, size_t *size);

/* For the files that add or move samples themselves. They too need the lock. */
bool recorder_wants(const Recorder *recorder, const StackCopy *stack, MemoryKind memory);
/* A node, or OWN_WORK. */
uint32_t recorder_find_node(Recorder *recorder, const StackCopy *stack, MemoryKind memory);
/* Must follow any change: adds to the history, and has the file saved, when either is due. */
void recorder_keep_up(Recorder *recorder);
/* Has the file saved as the lock is released. */
void recorder_save_soon(Recorder *recorder);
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
