/* The results of censuses, end to end in bounded memory. When the log fills, every second one is
 * dropped, so the first stays and the latest lie closest together. */
#pragma once

#include <stdalign.h>

#include "linux/trace/census.h"

enum { MOST_CENSUSES = 128, CENSUS_LOG_SIZE = 8 << 20 };

/* Start it zeroed. */
typedef struct {
    uint64_t count, size, dropped;
    alignas(CensusResult) char results[CENSUS_LOG_SIZE];
} CensusLog;

void census_log_add(CensusLog *log, const CensusResult *result);
