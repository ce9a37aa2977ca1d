/* Joins a recorder's live samples to the nodes whose memory they are. */
#pragma once

#include <Python.h>

#include "sampler/recorder.h"
#include "snapshot/facts.h"
#include "snapshot/graph.h"
#include "snapshot/owners.h"

typedef struct {
    void *block;
    uint32_t node;
} Candidate;

/* What one stack allocated for one node, scaled up from the samples. Node 0 stands for no owner. */
typedef struct {
    uint32_t stack, node;  /* In this order, so that they sort by node. */
    uint64_t bytes, count; /* The count is in 256ths, as in a `Tally`. */
} Allocation;

typedef struct {
    LIST(Allocation) rows;
    uint64_t live;
} AllocationTable;

/* Start it zeroed but for `recorder` and `facts`. */
typedef struct {
    Recorder *recorder;
    Facts *facts;
    uint64_t last_ordinal; /* at the instant of the walk */
    LIST(Candidate) candidates;
    Header *store_copy; /* Free it with `pages_free`. */
    size_t store_copy_size;
} Allocations;

/* Needs the lock. A forked copy must have called it before the fork, since the recorder's stacks
 * may be in a file that the program goes on writing. */
void copy_stacks(Allocations *allocations);

/* During the walk: notes the object's blocks that may have been sampled. */
void note_blocks(Allocations *allocations, Graph *graph, uint32_t node, PyObject *object);

void note_block(Allocations *allocations, Graph *graph, uint32_t node, void *block);

/* After it: fills the table, gives each node the sample of its largest block, and copies the
 * stacks. With an interval of 1 the table leaves out objects' own blocks, which the nodes tell. */
void attach_samples(Allocations *allocations, Graph *graph, const Owners *owners,
                    AllocationTable *table);
