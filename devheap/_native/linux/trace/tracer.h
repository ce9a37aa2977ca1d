/* Records what a trace has beside its CPU samples: the heap's size, collections, class statistics
 * and the names of threads. Only one tracer runs at a time, and it stops in a forked child. */
#pragma once

#include "linux/cpu/profiler.h"
#include "sampler/recorder.h"

typedef struct Tracer Tracer;

/* The heap's size is what `recorder` has live. Both must outlive the tracer. These three need the
 * GIL. NULL, with errno set, if it cannot start. */
Tracer *tracer_start(Profiler *profiler, Recorder *recorder);
void tracer_stop(Tracer *tracer);
void tracer_free(Tracer *tracer);

/* For the collector's callbacks. */
void tracer_begin_collection(Tracer *tracer, int generation);
void tracer_end_collection(Tracer *tracer, uint64_t collected);

void tracer_name_thread(Tracer *tracer, int thread, const char *name);

/* The profiler's image followed by our logs, as devheap/recording/trace.py reads them. Safe in a
 * signal handler that has not interrupted the countdown's lock. Free it with `pages_free`. */
Header *tracer_image(Tracer *tracer, size_t *size);
