/* Counts the tracked objects of each class around one full collection, as Blink's Oilpan does
 * before it sweeps. An object is dead if the collection freed its block. All of it needs the
 * GIL. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "cpython/pools.h"

enum { AGE_COUNT = 8, MOST_CLASSES = 1 << 12 };

typedef struct {
    char name[128];
    uint64_t live_count, live_size, dead_count, dead_size;
    uint64_t ages[AGE_COUNT]; /* Of the live, by the full collections that they survived before. */
} ClassCounts;

typedef struct {
    uint64_t time, collection_number, cost, class_count;
    char pools_before[POOL_REPORT_SIZE], pools_after[POOL_REPORT_SIZE];
    ClassCounts classes[];
} CensusResult;

static inline size_t census_result_size(const CensusResult *result)
{
    return sizeof *result + result->class_count * sizeof(ClassCounts);
}

typedef struct Census Census;

/* Before the collection. `collections_passed` counts the full ones from the last census on.
 * NULL without memory, or with too many objects. */
Census *census_begin(uint64_t collections_passed);
/* After it. The result lives as long as the census. */
CensusResult *census_finish(Census *census);
void census_free(Census *census);
