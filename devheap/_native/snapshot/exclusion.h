/* Keeps the profiler's own objects, frames and threads out of a snapshot. */
#pragma once

#include "cpython/references.h"
#include "snapshot/walk.h"

/* Before the walk, so that it stops at the excluded objects. */
void exclude_objects(Graph *graph, const WalkOptions *options);

bool is_excluded_thread(PyThreadState *thread, const WalkOptions *options);
bool is_excluded_frame(const Graph *graph, const RunningFrame *frame);

/* After the walk from the program's roots: leaves out all else that the excluded things reach,
 * or it would turn up as held by C code. */
void exclude_their_holdings(Graph *graph, const WalkOptions *options);
