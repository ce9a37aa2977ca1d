/* Ids that last from one snapshot to the next. An object keeps its id while its address and its
 * fingerprint stay the same and its block has not been freed. New ids are odd and rising: first
 * for the objects without a sample, then for the others in order of allocation.
 *
 * All of this needs the lock of known_ids.h. */
#pragma once

#include <Python.h>

#include "snapshot/graph.h"
#include "snapshot/known_ids.h"

/* Notes what `give_ids` needs, while the object can be read. */
void identify(GraphNode *node, PyObject *object);

/* A moment of a timeline. `last_id` is the highest id among the samples up to `last_ordinal`:
 * either the last of `reserved` ids that the caller set aside, or 0 to have it filled in. */
typedef struct {
    uint64_t time; /* On the axis in DevTools, in microseconds. */
    uint64_t last_ordinal, last_id, reserved;
} Tick;

/* Sets the graph's `id`s and `stack`s, seals it, and fills `ids` for the next time. */
void give_ids(Graph *graph, KnownIds *ids, Tick *ticks, size_t tick_count);

/* Where the object with this id was in the last snapshot, or NULL. It may be gone by now: if it
 * is still found in the heap, `is_same_object` says whether it is that one. */
void *last_address(uint32_t id, uint32_t *fingerprint);
bool is_same_object(PyObject *object, uint32_t fingerprint);
