/* The collections, in bounded memory. When the log fills, the shortest are only counted. */
#pragma once

#include <stdint.h>

enum { COLLECTION_LOG_CAPACITY = 1 << 15, OLDEST_GENERATION = 2 };

typedef struct {
    uint64_t start, duration;
    uint64_t size_before, size_after;
    uint64_t collected;
    int32_t thread;
    uint16_t generation;
    uint16_t was_counted; /* Class statistics were taken. */
} Collection;

/* Start it zeroed. */
typedef struct {
    uint64_t count, dropped, dropped_duration;
    uint64_t least_worth;
    Collection collections[COLLECTION_LOG_CAPACITY];
} CollectionLog;

void collection_log_add(CollectionLog *log, Collection collection);
