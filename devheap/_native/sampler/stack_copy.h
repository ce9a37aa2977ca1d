/* The stack of an allocation, copied before the lock is taken so that other threads need not wait
 * for the walk. The copies come from a pool, because a thread's own stack may be small. */
#pragma once

#include "cpython/labels.h"
#include "cpython/stack.h"

/* Past the depth that is kept, we look this much further for a frame of devheap's own. */
enum { EXTRA_DEPTH = 128, MOST_NATIVE_FRAMES = 256 };
enum { DEEPEST_COPY = 3000 + EXTRA_DEPTH + MOST_NATIVE_FRAMES };

typedef struct StackCopy {
    bool is_taken;
    bool has_python_thread;
    bool is_cut; /* There were more frames than `sites` took. */
    int count;
    uintptr_t thread;    /* Whose Python frames these are. */
    struct Waiter *loan; /* If that is another thread: it is held until the copy is returned. */
    LabelCopy labels;
    Site sites[DEEPEST_COPY]; /* Innermost first. */
    void *room_for_walk;      /* The system's, for the C stack. */
} StackCopy;

/* A native frame is a site too: its library with the low bit set, and its offset in that. */
static inline bool site_is_native(const Site *site)
{
    return (uintptr_t)site->code & 1;
}

/* The most frames that any recorder keeps, or 0 if none is running; and whether any keeps C's. */
void stack_copies_configure(int depth, bool with_native_frames);

/* NULL while no recorder wants stacks, and without memory. */
StackCopy *stack_copy_take(void);
void stack_copy_return(StackCopy *copy);

/* Returns once no walk that began before the call is under way. */
void stack_copies_wait(void);
void stack_copies_reset_after_fork(void);
