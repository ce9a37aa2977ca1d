/* Notes how far a recorder had got at each moment, for a timeline's bars. It is an observer, so it
 * needs no thread. When its slots are full it joins them in pairs, so its size is fixed. */
#pragma once

#include "sampler/recorder.h"

enum { CLOCK_SLOTS = 512 };

typedef struct {
    Observer observer; /* First, so that one pointer is both. */
    const Recorder *recorder;
    uint64_t start, period; /* in microseconds */
    size_t used;
    uint64_t last_ordinals[CLOCK_SLOTS]; /* 0 for a period with no allocation */
} Clock;

/* Both need the lock. */
void clock_start(Clock *clock, const Recorder *recorder);
void clock_catch_up(Clock *clock);
