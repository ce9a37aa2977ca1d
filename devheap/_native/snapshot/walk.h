/* Turns the heap into a graph. The walk holds the GIL (or stops the world) from start to end,
 * allocates no Python object and runs no Python code, so it sees one instant and changes nothing.
 *
 * The list of nodes is also the queue of a breadth-first search, which makes depth harmless. */
#pragma once

#include <Python.h>

#include "snapshot/graph.h"

typedef struct {
    /* Tuples. Left out are these objects, the frames whose globals are among them, the threads
     * with these idents, and all that the program reaches through nothing else. */
    PyObject *excluded_objects, *excluded_threads;
    PyObject *thread_objects;  /* a dict from ident to `threading.Thread`, for their names */
    PyObject *scope;           /* the tuple that has all these */
    PyObject *libraries;       /* a tuple of the prefixes of files that are not the user's own */
    PyObject *signal_handlers; /* a tuple of their addresses */
    PyObject *about;           /* bytes: more members for the JSON header, each with its comma */
    bool with_values;          /* the contents of strings, numbers and dict keys */

    /* Optional. Called first, once no other thread runs Python; false ends the walk. */
    bool (*on_start)(void *context);
    /* Called for each object's node while the object can be read; false ends the walk. */
    bool (*on_object)(void *context, Graph *graph, uint32_t node, PyObject *object);
    /* Optional. Called for a reference that has no edge, because its owner's `__dict__` has one. */
    void (*on_repeat)(void *context, Graph *graph, uint32_t target);
    /* Optional. Called for each frame that a node is or has, innermost first. */
    void (*on_frame)(void *context, Graph *graph, uint32_t node, PyCodeObject *code, int offset);
    /* Optional. Called for each block of a thread's stack of frames. */
    void (*on_frame_stack)(void *context, Graph *graph, uint32_t node, void *block);
    /* Optional. Called for each object that the collector tracks and no root reaches. */
    void (*on_tracked)(void *context, Graph *graph, PyObject *object, bool is_frozen);
    void *context;
} WalkOptions;

/* Fills a zeroed graph; the caller checks `graph_failed`. taking.c does all that is left. */
void walk_heap(Graph *graph, const WalkOptions *options);
