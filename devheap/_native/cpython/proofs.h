/* Checks, in this very process, that CPython's private structures are laid out as the headers that
 * we were built with say. A patch release or a debug build may differ. Each check compares what we
 * read with what the public API gives, and follows no pointer before it is confirmed.
 *
 * The free lists and pymalloc's pools have their own checks, in free_lists.c and allocator.c. */
#pragma once

#include <stdbool.h>

typedef struct {
    bool frames, collector, contexts, containers;
} Layouts;

/* What is not true here is never read. */
extern __attribute__((visibility("hidden"))) Layouts proven;

/* Needs the GIL, and a Python frame on the stack. */
void layouts_prove(void);
