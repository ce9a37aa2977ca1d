#include "linux/trace/collection_log.h"

/* Full collections are the last to go. */
static uint64_t worth(const Collection *collection)
{
    return collection->duration << (collection->generation == OLDEST_GENERATION ? 10 : 0);
}

static void keep_or_drop(CollectionLog *log, Collection collection)
{
    if (worth(&collection) >= log->least_worth) {
        log->collections[log->count++] = collection;
    } else {
        log->dropped++;
        log->dropped_duration += collection.duration;
    }
}

void collection_log_add(CollectionLog *log, Collection collection)
{
    while (log->count == COLLECTION_LOG_CAPACITY) {
        log->least_worth += log->least_worth / 4 + 100;
        log->count = 0;
        for (int i = 0; i < COLLECTION_LOG_CAPACITY; i++)
            keep_or_drop(log, log->collections[i]);
    }
    keep_or_drop(log, collection);
}
