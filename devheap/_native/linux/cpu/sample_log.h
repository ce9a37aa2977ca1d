/* The samples of a CPU profile in order, in bounded memory.
 *
 * When the log is full, each thread's neighbouring entries merge in pairs. A merged entry has the
 * CPU time of both, and the node of one, picked in proportion to its time, so nothing is biased.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "linux/cpu/ticker.h"

enum { LOG_CAPACITY = 1 << 18 };
enum { BREAK_WAITED = 1, BREAK_OWN_WORK = 2 };

/* The thread ran for `cpu_time` nanoseconds, up to `time`. */
typedef struct {
    uint64_t time, cpu_time;
    uint32_t node;
    int32_t thread;
    uint32_t sample_count;
    uint16_t slot;
    uint16_t breaks; /* Since its entry before. */
} LogEntry;

/* Start it zeroed. */
typedef struct {
    uint32_t count, halvings;
    uint32_t latest[MOST_THREADS]; /* For each slot, its last entry plus 1. */
    LogEntry entries[LOG_CAPACITY];
} SampleLog;

void sample_log_add(SampleLog *log, LogEntry entry);
