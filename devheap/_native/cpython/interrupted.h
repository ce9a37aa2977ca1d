/* Reading the Python stack of the thread that a signal has interrupted.
 *
 * A frame may be half pushed or popped, so any pointer may be stale. No page is read before the
 * kernel has said that it can be, and what does not look like a frame is given up on.
 */
#pragma once

#include "cpython/stack.h"

enum { REMEMBERED_PAGES = 256 };

typedef struct {
    int count;
    bool is_cut;             /* There were more frames than room. */
    const void *instruction; /* The one running, or NULL. */
    uintptr_t readable_pages[REMEMBERED_PAGES];
    Site sites[]; /* Innermost first. A frame that cannot be read has no code. */
} InterruptedStack;

void interrupted_read(InterruptedStack *stack, int capacity);

/* Whether all that places.h reads of one of the stack's code objects is sound. */
bool interrupted_can_describe(InterruptedStack *stack, const void *code);

/* What one thread was doing when it was first seen during a collection. Start it zeroed. */
typedef struct {
    uint64_t collection;
    Site site;
} CollectionSighting;

/* Whether the thread is in the collector itself, and not in Python code that runs meanwhile. */
bool interrupted_in_collector(const InterruptedStack *stack, CollectionSighting *sighting);
