/* pymalloc's own account of its pools. All of these need the GIL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { POOL_REPORT_SIZE = 4096 };

/* Must come before any of our hooks. */
void pools_remember_allocator(void);
bool allocator_was_pymalloc(void);

/* The text that `sys._debugmallocstats` prints, or "" if objects do not come from pymalloc. */
void pools_report(char report[POOL_REPORT_SIZE]);

/* Bytes of the arenas. Both are 0 where there is no report. */
typedef struct {
    uint64_t used, free;
} PoolUse;

PoolUse pools_measure(void);

/* The bytes of the arenas that pymalloc has taken under our hook, less those that it gave back. */
extern __attribute__((visibility("hidden"))) _Atomic int64_t pools_arena_growth;
