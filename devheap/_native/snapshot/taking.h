/* The two uses of a walk. Both need the GIL, and run no Python code. */
#pragma once

#include <Python.h>

#include "sampler/recorder.h"
#include "snapshot/identity.h"
#include "snapshot/traces.h"
#include "snapshot/walk.h"

typedef struct {
    Graph graph;
    Traces traces;
} Snapshot;

/* Fills a zeroed snapshot; false without memory. `recorder` may be NULL. */
bool take_snapshot(Snapshot *snapshot, WalkOptions options, Recorder *recorder, Tick *ticks,
                   size_t tick_count);
void snapshot_free(Snapshot *snapshot);

/* A new reference to the object that had this id in the last snapshot, or NULL if it is gone.
 * Its old address is trusted only once the heap has led there again. */
PyObject *find_object(uint32_t id, WalkOptions options);
