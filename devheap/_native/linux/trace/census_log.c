#include "linux/trace/census_log.h"

#include <string.h>

static void append(CensusLog *log, const CensusResult *result)
{
    size_t size = census_result_size(result);
    memmove(log->results + log->size, result, size);
    log->size += size;
    log->count++;
}

static void thin(CensusLog *log)
{
    uint64_t count = log->count;
    const char *next = log->results;
    log->count = log->size = 0;
    for (uint64_t i = 0; i < count; i++) {
        const CensusResult *result = (const CensusResult *)next;
        next += census_result_size(result);
        if (i % 2 == 0)
            append(log, result);
        else
            log->dropped++;
    }
}

void census_log_add(CensusLog *log, const CensusResult *result)
{
    while (log->count == MOST_CENSUSES || log->size + census_result_size(result) > CENSUS_LOG_SIZE)
        thin(log);
    append(log, result);
}
