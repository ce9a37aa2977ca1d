/* The stack of an allocation, copied before the lock is taken so that other threads need not wait
 * for the walk. The copies come from a pool, because a thread's own stack may be small. */
#pragma once

#include "cpython/stack.h"

/* Past the depth that is kept, we look this much further for a frame of devheap's own. */
enum { EXTRA_DEPTH = 128, DEEPEST_COPY = 3000 + EXTRA_DEPTH };

typedef struct StackCopy {
    bool is_taken;
    bool has_python_thread;
    bool is_cut; /* There were more frames than `sites` took. */
    int count;
    Site sites[DEEPEST_COPY]; /* Innermost first. */
} StackCopy;

/* The most frames that any recorder keeps; 0 if none is running. */
void stack_copies_set_depth(int depth);

/* NULL while no recorder wants stacks, and without memory. */
StackCopy *stack_copy_take(void);
void stack_copy_return(StackCopy *copy);

/* Returns once no walk that began before the call is under way. */
void stack_copies_wait(void);
void stack_copies_reset_after_fork(void);
