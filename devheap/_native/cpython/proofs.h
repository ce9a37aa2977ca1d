/* Checks, in this very process, that CPython's private structures are laid out as the headers that
 * we were built with say. A patch release or a debug build may differ. Each check compares what we
 * read with what the public API gives, and follows no pointer before it is confirmed.
 *
 * The free lists and pymalloc's pools have their own checks, in free_lists.c and allocator.c. */
#pragma once

#include <Python.h>
#include <stdbool.h>

typedef struct {
    bool frames, collector, contexts, containers;
    bool instances, generators, bytecode, interpreter; /* Only snapshots read these. */
} Layouts;

/* What is not true here is never read. */
extern __attribute__((visibility("hidden"))) Layouts proven;

/* Needs the GIL, and a Python frame on the stack. */
void layouts_prove(void);
/* The same for what only snapshots read. devheap/capture/snapshots.py makes the two specimens. */
void layouts_prove_for_snapshots(PyObject *instance, PyObject *generator);
