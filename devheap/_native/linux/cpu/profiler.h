/* One CPU recording. Each sample weighs the CPU time that its thread has used since the last,
 * because the kernel fires timers only on its own tick, whatever interval was asked for. */
#pragma once

#include "sampler/store.h"

typedef struct Profiler Profiler;

/* It runs from here on. The interval is in nanoseconds.
 * Needs the GIL. NULL, with errno set, if it cannot start. */
Profiler *profiler_start(Settings settings, bool record_samples);
void profiler_stop(Profiler *profiler);
void profiler_free(Profiler *profiler);

/* It stops at a fork, in the child, where it has no image either. */
bool profiler_is_running(const Profiler *profiler);
bool profiler_was_forked(const Profiler *profiler);

/* A copy of the tree with a summary and the log, and room for `extra` bytes of later sections.
 * Safe in a signal handler. Free it with `pages_free`. */
Header *profiler_image(Profiler *profiler, size_t extra, size_t *size);
