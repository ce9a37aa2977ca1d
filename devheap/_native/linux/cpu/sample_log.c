#include "linux/cpu/sample_log.h"

#include <string.h>

/* The nanoseconds of a clock, well stirred, are random enough. */
static uint64_t random_below(uint64_t limit, uint64_t time)
{
    return limit ? (time * UINT64_C(0x9E3779B97F4A7C15) >> 16) % limit : 0;
}

static void merge_or_append(SampleLog *log, LogEntry entry)
{
    uint32_t *latest = &log->latest[entry.slot];
    LogEntry *last = *latest ? &log->entries[*latest - 1] : NULL;
    if (last == NULL || last->sample_count + entry.sample_count > UINT32_C(1) << log->halvings) {
        log->entries[log->count] = entry;
        *latest = ++log->count;
        return;
    }
    last->cpu_time += entry.cpu_time;
    if (random_below(last->cpu_time, entry.time + log->halvings) < entry.cpu_time) {
        last->node = entry.node;
        last->thread = entry.thread;
    }
    last->time = entry.time;
    last->sample_count += entry.sample_count;
    last->breaks |= entry.breaks;
}

void sample_log_add(SampleLog *log, LogEntry entry)
{
    if (log->count == LOG_CAPACITY) {
        log->halvings++;
        log->count = 0;
        memset(log->latest, 0, sizeof log->latest);
        for (uint32_t i = 0; i < LOG_CAPACITY; i++)
            merge_or_append(log, log->entries[i]);
    }
    merge_or_append(log, entry);
}
