/* The countdown that all observers share.
 *
 * Each thread has a lane, whose `left` is the bytes that it may allocate before the nearest
 * deadline of any observer. An allocation subtracts its size. Only one that does not fit takes
 * the lock, tells the observers, and asks each for its next step.
 *
 * Allocators call each other: pymalloc calls the raw domain, which calls malloc. The outermost
 * hook suspends the lane around the inner call, so that every byte counts once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sampler/layout.h"
#include "sampler/stack_copy.h"
#include "system/system.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define SUSPENDED (INT64_C(1) << 62)

typedef struct Lane {
    int64_t left;
    int64_t span; /* What `left` began at. */
    struct Lane *next;
    uint32_t winner; /* The id of the observer whose deadline `span` is, or 0. */
    uint16_t pauses;
    uint8_t listing;
    bool forking;
    volatile bool locked;
    volatile uint8_t deferred_signal; /* Raised when this thread lets go of the lock. */
} Lane;

extern __attribute__((visibility("hidden"))) THREAD_LOCAL Lane lane;
/* For the small blocks of whichever thread has the GIL: one thread may take from a free list what
 * another has put there. */
extern __attribute__((visibility("hidden"))) Lane shared_lane;

/* The allocation at which a lane ran out. */
typedef struct {
    uintptr_t address;
    size_t size;
    size_t overshoot; /* How many of its bytes lie past the deadline. */
    MemoryKind memory;
    uint32_t winner;
    StackCopy *stack; /* NULL while no recorder runs. */
} Crossing;

typedef struct {
    bool is_intact; /* No other thread was changing our tables. */
    bool is_bare;   /* The fork ran no handlers. */
} Fork;

/* Its functions run under the lock, inside an allocator, with or without the GIL. */
typedef struct Observer {
    /* How many bytes may pass before it wants to hear of the next. */
    int64_t (*next_step)(struct Observer *);
    /* `bytes` have passed on one lane. `crossing` is the last of them, or NULL. */
    void (*advance)(struct Observer *, uint64_t bytes, const Crossing *crossing);
    /* Runs in a forked child. */
    void (*forked)(struct Observer *, Fork fork);
    struct Observer *next;
    uint32_t id;
} Observer;

int countdown_init(void);

/* Tells forked siblings apart in the same way on every run, which their pids do not. */
unsigned countdown_fork_count(void);

/* In a copy of the process that we forked ourselves: keeps the tables as they are. */
void countdown_keep_in_copy(void);

/* Runs `work` with the lock held and this thread's stack at hand, unless there is no recorder or
 * the thread has the lock already. It may interrupt anything. */
void countdown_with_stack(void (*work)(const StackCopy *, void *), void *context);

/* The lock guards the observers and all their tables. Nothing is allocated under it. */
void countdown_lock(void);
void countdown_unlock(void);

/* These need the lock. */
/* Between the two, other threads may take it, and this one still counts as inside devheap. */
void countdown_let_go(void);
void countdown_take_back(void);
/* Has `task` called as the last thing before the lock is released, so that it may let go. */
void countdown_before_unlock(void (*task)(void));
void countdown_add(Observer *observer);
void countdown_remove(Observer *observer);
/* Makes the lanes report what has passed, and ask for new steps. */
void countdown_settle(void);
void countdown_settle_shared(void);
/* Has `task` called by this thread once the allocation in hand has let go of the lock. */
void countdown_afterwards(void (*task)(void));

/* Between the two, what this thread allocates is not counted. They nest. */
void countdown_pause(void);
void countdown_unpause(void);

void countdown_cross(int64_t left, void *block, size_t size, MemoryKind memory);
/* The same for the shared lane, in two steps. The first comes before the block is allocated, and
 * is false if it is to be no sample after all. The second ends a suspension of this thread's lane.
 */
bool countdown_may_cross_shared(void);
void countdown_cross_shared(int64_t own_left, void *block, size_t size);

/* Counts a block that crosses no deadline, before it is allocated. */
static inline bool countdown_fits(size_t size)
{
    if (UNLIKELY(size > (uint64_t)lane.left))
        return false;
    lane.left -= (int64_t)size;
    return true;
}

static inline int64_t countdown_suspend(void)
{
    int64_t left = lane.left;
    lane.left = SUSPENDED;
    return left;
}

/* Ends a suspension, and counts the block that was allocated during it. */
static inline void countdown_resume(int64_t left, void *block, size_t size, MemoryKind memory)
{
    if (LIKELY(size <= (uint64_t)left))
        lane.left = left - (int64_t)size;
    else
        countdown_cross(left, block, size, memory);
}
