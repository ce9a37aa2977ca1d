/* The uses of a walk. All need the GIL, and run no Python code. */
#pragma once

#include <Python.h>

#include "sampler/recorder.h"
#include "snapshot/allocations.h"
#include "snapshot/identity.h"
#include "snapshot/traces.h"
#include "snapshot/walk.h"

enum { LONGEST_ABOUT = 2048 };

typedef struct {
    Graph graph;
    Traces traces;
    AllocationTable allocations;
    Facts facts;
    char about[LONGEST_ABOUT]; /* As in `WalkOptions`. */
    uint64_t peak, start_date; /* The recorder's. */
    LIST(Tick) ticks;
    uint64_t interval; /* 0 without a recorder. */
    uint64_t series, sequence, rss;
    bool has_native_memory; /* False where memory cannot be searched. */
} Snapshot;

/* Both fill a snapshot that is zeroed but for its `ticks`. `recorder` may be NULL. */

/* False without memory. */
bool take_snapshot(Snapshot *snapshot, WalkOptions options, Recorder *recorder);

/* Has a forked copy take it, and waits for that without the GIL. `save` runs in the copy, and
 * returns 0 or an errno. Gives the same, or a signal's negated number if the copy died of it. */
int take_snapshot_in_copy(Snapshot *snapshot, WalkOptions options, Recorder *recorder,
                          int save(const Snapshot *, void *context), void *context);

/* The same without the wait, and with ids of its own. The copy's tables may take `budget` bytes.
 * Gives its pid, or a negated errno. */
int start_snapshot_in_copy(Snapshot *snapshot, WalkOptions options, Recorder *recorder,
                           size_t budget, int save(const Snapshot *, void *context), void *context);

void snapshot_free(Snapshot *snapshot);

/* Takes out the hook that keeps ids stable, and frees what was remembered of them. */
void forget_snapshots(void);

/* A new reference to the object that had this id in the last snapshot, or NULL if it is gone.
 * Its old address is trusted only once the heap has led there again. */
PyObject *find_object(uint32_t id, WalkOptions options);
