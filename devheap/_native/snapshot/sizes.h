/* The sizes that the walk cannot settle by itself. */
#pragma once

#include <Python.h>

#include "snapshot/graph.h"

enum { SIZE_METHOD_CACHE = 509 };

typedef struct {
    PyObject *object; /* owned */
    PyCFunction method;
    size_t guessed;
    uint32_t node;
} SizeQuestion;

/* Start it zeroed. */
typedef struct {
    LIST(SizeQuestion) questions;
    struct {
        PyTypeObject *type;
        PyCFunction method;
    } methods[SIZE_METHOD_CACHE];
} PendingSizes;

/* During the walk: keeps the object for later if its type has a `__sizeof__` in C. */
void defer_size(PendingSizes *pending, Graph *graph, uint32_t node, PyObject *object);

/* After the walk, even a failed one: asks those objects and lets go of them. Then, since DevTools
 * reads a size as 32 bits, moves the rest of each larger object into nodes that it retains. */
void settle_sizes(PendingSizes *pending, Graph *graph);
