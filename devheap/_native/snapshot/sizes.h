/* The sizes that the walk cannot settle by itself. */
#pragma once

#include <Python.h>

#include "snapshot/graph.h"

enum { SIZE_METHOD_CACHE = 509 };

typedef struct {
    PyObject *object;
    PyCFunction method;
    size_t guessed;
    uint32_t node;
} SizeQuestion;

/* Start it zeroed. */
typedef struct {
    bool keeps_references; /* In a forked copy nothing is freed, and counting would copy pages. */
    LIST(SizeQuestion) questions;
    struct {
        PyTypeObject *type;
        PyCFunction method;
    } methods[SIZE_METHOD_CACHE];
} PendingSizes;

/* During the walk: keeps the object for later if its type has a `__sizeof__` in C. */
void defer_size(PendingSizes *pending, Graph *graph, uint32_t node, PyObject *object);

/* After the walk: asks those objects. */
void settle_sizes(PendingSizes *pending, Graph *graph);
/* If it keeps references, also after a failed walk. */
void release_size_questions(PendingSizes *pending);

/* DevTools reads a size as 32 bits, so the rest of a larger node goes into nodes that it retains.
 */
void split_huge_nodes(Graph *graph);
