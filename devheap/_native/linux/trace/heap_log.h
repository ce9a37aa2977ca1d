/* The size of the heap over time, in bounded memory. Each period keeps its highest size and its
 * last, so no peak is lost when the log fills and its periods double. */
#pragma once

#include <stdint.h>

enum { HEAP_LOG_CAPACITY = 1 << 14 };

typedef struct {
    uint64_t time, size;
} HeapPoint;

typedef struct {
    HeapPoint highest, last;
} HeapPeriod;

/* Start it zeroed. */
typedef struct {
    uint64_t count, doublings;
    HeapPeriod periods[HEAP_LOG_CAPACITY];
} HeapLog;

void heap_log_add(HeapLog *log, HeapPoint point);
