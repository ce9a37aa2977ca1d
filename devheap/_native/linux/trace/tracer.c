#include "linux/trace/tracer.h"

#include <errno.h>
#include <string.h>

#include "linux/cpu/ticker.h"
#include "linux/cpu/ticks.h"
#include "linux/system.h"
#include "linux/trace/ages.h"
#include "linux/trace/census_log.h"
#include "linux/trace/collection_log.h"
#include "linux/trace/heap_log.h"
#include "sampler/pages.h"

enum {
    MOST_NAMES = 1 << 12,
    /* Censuses may take this many nanoseconds at a stretch, and one part in so many of the run. */
    CENSUS_ALLOWANCE = 250000000,
    CENSUS_SHARE = 10,
};

typedef struct {
    int32_t thread;
    char name[60];
} ThreadName;

typedef struct {
    uint64_t full_collections, censuses_too_costly, censuses_too_large;
    uint64_t name_count; /* Only the latest are kept. */
} Totals;

/* The countdown's lock guards the totals and the logs. The collector runs one collection at a
 * time, which guards the rest. */
struct Tracer {
    Observer observer; /* First, so that one pointer is both. */
    Profiler *profiler;
    Recorder *recorder;
    uint64_t noted_size;
    Collection collection;
    Census *census;
    uint64_t last_census_number, census_cost;
    int64_t credit;
    uint64_t credit_time;
    Totals totals;
    ThreadName names[MOST_NAMES];
    HeapLog heap;
    CollectionLog collections;
    CensusLog censuses;
};

static Tracer *_Atomic running;

/* Needs the lock. */
static uint64_t note_heap_size(Tracer *tracer, bool even_if_unchanged)
{
    const Header *header = tracer->recorder->store.header;
    uint64_t size = header ? header->live : 0;
    if (running == tracer && (even_if_unchanged || size != tracer->noted_size))
        heap_log_add(&tracer->heap, (HeapPoint){system_time(), size});
    return tracer->noted_size = size;
}

/* Asked once every observer has heard of an allocation, so the recorder has counted it. */
static int64_t next_step(Observer *observer)
{
    note_heap_size((Tracer *)observer, false);
    return SUSPENDED;
}

static void advance(Observer *observer, uint64_t bytes, const Crossing *crossing) {}

static void forked(Observer *observer, Fork fork)
{
    running = NULL;
}

/* No observer hears of a `free`. */
static void note_after_tick(void)
{
    if (running == NULL || lane.locked)
        return;
    countdown_lock();
    if (running != NULL)
        note_heap_size(running, false);
    countdown_unlock();
}

Tracer *tracer_start(Profiler *profiler, Recorder *recorder)
{
    Tracer *tracer = pages_new(sizeof *tracer);
    if (tracer == NULL)
        return NULL;
    tracer->observer = (Observer){.next_step = next_step, .advance = advance, .forked = forked};
    tracer->profiler = profiler;
    tracer->recorder = recorder;
    countdown_lock();
    bool is_free = running == NULL;
    if (is_free) {
        running = tracer;
        countdown_add(&tracer->observer);
        note_heap_size(tracer, true);
    }
    countdown_unlock();
    if (!is_free) {
        pages_free(tracer, sizeof *tracer);
        errno = EBUSY;
        return NULL;
    }
    ages_stop(); /* A parent's tracer may have left some. */
    ticker_after_each(note_after_tick);
    return tracer;
}

void tracer_stop(Tracer *tracer)
{
    countdown_lock();
    bool was_running = running == tracer;
    note_heap_size(tracer, true);
    countdown_remove(&tracer->observer);
    if (was_running)
        running = NULL;
    countdown_unlock();
    if (was_running)
        ages_stop();
}

void tracer_free(Tracer *tracer)
{
    tracer_stop(tracer);
    census_free(tracer->census);
    pages_free(tracer, sizeof *tracer);
}

static bool can_afford_census(Tracer *tracer)
{
    uint64_t now = system_time();
    tracer->credit += tracer->credit_time ? (int64_t)((now - tracer->credit_time) / CENSUS_SHARE)
                                          : CENSUS_ALLOWANCE;
    tracer->credit = tracer->credit < CENSUS_ALLOWANCE ? tracer->credit : CENSUS_ALLOWANCE;
    tracer->credit_time = now;
    return tracer->credit > 0;
}

static uint64_t own_cpu_time(void)
{
    return ticks_thread_time(ticks_this_thread());
}

static void begin_census(Tracer *tracer)
{
    bool is_affordable = can_afford_census(tracer);
    uint64_t start = own_cpu_time(), number = tracer->totals.full_collections + 1;
    countdown_pause();
    census_free(tracer->census);
    tracer->census = is_affordable ? census_begin(number - tracer->last_census_number) : NULL;
    countdown_unpause();
    tracer->census_cost = own_cpu_time() - start;
    tracer->credit -= (int64_t)tracer->census_cost;
    countdown_lock();
    tracer->totals.full_collections = number;
    tracer->totals.censuses_too_costly += !is_affordable;
    tracer->totals.censuses_too_large += is_affordable && tracer->census == NULL;
    countdown_unlock();
}

static void finish_census(Tracer *tracer)
{
    uint64_t start = own_cpu_time();
    countdown_pause();
    CensusResult *result = census_finish(tracer->census);
    result->time = tracer->collection.start;
    result->collection_number = tracer->last_census_number = tracer->totals.full_collections;
    result->cost = tracer->census_cost + own_cpu_time() - start;
    countdown_lock();
    if (running == tracer)
        census_log_add(&tracer->censuses, result);
    countdown_unlock();
    census_free(tracer->census);
    tracer->census = NULL;
    countdown_unpause();
    tracer->credit -= (int64_t)(own_cpu_time() - start);
}

void tracer_begin_collection(Tracer *tracer, int generation)
{
    if (running != tracer)
        return;
    if (generation == OLDEST_GENERATION)
        begin_census(tracer);
    countdown_lock();
    uint64_t size = note_heap_size(tracer, false);
    countdown_unlock();
    tracer->collection = (Collection){.size_before = size,
                                      .thread = ticks_this_thread(),
                                      .generation = (uint16_t)generation,
                                      .was_counted = tracer->census != NULL};
    tracer->collection.start = system_time();
}

void tracer_end_collection(Tracer *tracer, uint64_t collected)
{
    Collection *collection = &tracer->collection;
    if (running != tracer || collection->start == 0)
        return;
    collection->duration = system_time() - collection->start;
    collection->collected = collected;
    countdown_lock();
    collection->size_after = note_heap_size(tracer, false);
    collection_log_add(&tracer->collections, *collection);
    countdown_unlock();
    if (tracer->census != NULL)
        finish_census(tracer);
    collection->start = 0;
}

void tracer_name_thread(Tracer *tracer, int thread, const char *name)
{
    ThreadName entry = {.thread = thread};
    strncpy(entry.name, name, sizeof entry.name - 1);
    countdown_lock();
    tracer->names[tracer->totals.name_count++ % MOST_NAMES] = entry;
    countdown_unlock();
}

/* Returns the size of the logs, and copies them unless `out` is NULL. Needs the lock. */
static size_t copy_logs(const Tracer *tracer, char *out)
{
    const struct {
        const void *start, *end;
    } parts[] = {
        {&tracer->totals, &tracer->totals + 1},
        {tracer->names, tracer->names + MOST_NAMES},
        {&tracer->heap, tracer->heap.periods + tracer->heap.count},
        {&tracer->collections, tracer->collections.collections + tracer->collections.count},
        {&tracer->censuses, tracer->censuses.results + tracer->censuses.size},
    };
    size_t total = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        size_t size = (size_t)((const char *)parts[i].end - (const char *)parts[i].start);
        if (out != NULL)
            memcpy(out + total, parts[i].start, size);
        total += size;
    }
    return total;
}

/* The ticker's lock may be taken under the countdown's, and never the other way round. */
Header *tracer_image(Tracer *tracer, size_t *size)
{
    if (profiler_was_forked(tracer->profiler))
        return NULL;
    countdown_lock();
    note_heap_size(tracer, true);
    size_t logs_size = copy_logs(tracer, NULL);
    Header *image = profiler_image(tracer->profiler, logs_size, size);
    if (image != NULL)
        copy_logs(tracer, image_add_section(image, SECTION_TRACE, 1, logs_size));
    countdown_unlock();
    return image;
}
