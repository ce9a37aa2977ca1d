/* Walks the calling thread's C stack. It takes no lock, allocates nothing, and checks each page
 * before it reads it, so it is safe inside any allocator. It ends at code that has no rules, such
 * as a JIT's or a signal's frame. */
#pragma once

#include <ucontext.h>

#include "linux/stacks/rules.h"

typedef struct {
    Library *library;
    uintptr_t address; /* Inside the call instruction. */
    uintptr_t stack_pointer;
} NativeFrame;

enum { RULE_CACHE_SIZE = 2048 };

/* One thread uses it at a time. Empty when zeroed. */
typedef struct {
    uint32_t library_changes;
    struct {
        uintptr_t address;
        Library *library;
        FrameRule rule;
    } entries[RULE_CACHE_SIZE];
} RuleCache;

/* Innermost first, up to the stack address `limit`. Leaves out the frames of the interpreter, the
 * C and C++ runtimes and devheap. Returns how many there are. */
int unwind(NativeFrame frames[], int capacity, uintptr_t limit, RuleCache *cache);

/* Visits each frame of the stack that a signal interrupted, innermost first. Stops and returns
 * false as soon as `visit` does. */
bool unwind_interrupted(const ucontext_t *context,
                        bool visit(void *, const Library *, const FrameRule *), void *argument);
