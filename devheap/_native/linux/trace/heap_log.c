#include "linux/trace/heap_log.h"

#include <stddef.h>

enum { FIRST_PERIOD_BITS = 20 }; /* About a millisecond. */

static void merge_or_append(HeapLog *log, HeapPeriod period)
{
    HeapPeriod *latest = log->count ? &log->periods[log->count - 1] : NULL;
    uint64_t bits = FIRST_PERIOD_BITS + log->doublings;
    if (latest == NULL || latest->last.time >> bits != period.last.time >> bits) {
        log->periods[log->count++] = period;
        return;
    }
    if (period.highest.size > latest->highest.size)
        latest->highest = period.highest;
    latest->last = period.last;
}

void heap_log_add(HeapLog *log, HeapPoint point)
{
    while (log->count == HEAP_LOG_CAPACITY) {
        log->doublings++;
        log->count = 0;
        for (int i = 0; i < HEAP_LOG_CAPACITY; i++)
            merge_or_append(log, log->periods[i]);
    }
    merge_or_append(log, (HeapPeriod){point, point});
}
