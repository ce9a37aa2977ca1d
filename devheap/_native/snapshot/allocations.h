/* Joins a recorder's live samples to the objects whose blocks they are. */
#pragma once

#include <Python.h>

#include "sampler/recorder.h"
#include "snapshot/graph.h"

typedef struct {
    void *block;
    uint32_t node;
} Candidate;

/* Start it zeroed but for `recorder`. */
typedef struct {
    Recorder *recorder;
    uint64_t last_ordinal; /* at the instant of the walk */
    LIST(Candidate) candidates;
} Allocations;

/* During the walk: notes the object's blocks that may have been sampled. */
void note_blocks(Allocations *allocations, Graph *graph, uint32_t node, PyObject *object);

/* After it: gives each node the sample of its largest block. Returns a copy of the store that
 * those samples refer to, or NULL. Free that with `pages_free`. */
Header *attach_samples(Allocations *allocations, Graph *graph, size_t *copy_size);
