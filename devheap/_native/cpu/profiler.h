/* One CPU recording. Each sample weighs the CPU time that its thread has used since the last,
 * because the kernel fires timers only on its own tick, whatever interval was asked for. */
#pragma once

#include "sampler/store.h"

typedef struct Profiler Profiler;

/* It runs from here on. `settings` gives the interval, in nanoseconds, and the size of `facts`.
 * Needs the GIL. NULL, with errno set, if it cannot start. */
Profiler *profiler_start(Header settings, const char *facts, bool record_samples);
void profiler_stop(Profiler *profiler);
void profiler_free(Profiler *profiler);

/* It stops at a fork, in the child, where it has no image either. */
bool profiler_is_running(const Profiler *profiler);
bool profiler_was_forked(const Profiler *profiler);

/* A copy of the tree, then a summary and the log, as devheap/recording/cpu.py reads them,
 * then `extra` zero bytes. Safe in a signal handler. Free it with `pages_free`. */
Header *profiler_image(Profiler *profiler, size_t extra, size_t *size);
