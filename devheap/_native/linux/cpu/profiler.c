#include "linux/cpu/profiler.h"

#include <errno.h>
#include <string.h>

#include "linux/cpu/call_tree.h"
#include "linux/cpu/sample_log.h"
#include "linux/cpu/ticks.h"
#include "linux/system.h"
#include "sampler/pages.h"

typedef struct {
    uint64_t start_time, end_time;
    uint64_t process_time;               /* Of all threads, sampled or not. */
    uint64_t sample_count, sampled_time; /* Without the rests at the ends of threads. */
    uint64_t entry_count, has_log, lost_signal, missed_thread;
} Summary;

/* A thread, as of its last sample. */
typedef struct {
    uint64_t cpu_time, wait_count;
    enum { UNSEEN, IN_PROGRAM, IN_OWN_WORK } state;
} Track;

struct Profiler {
    Listener listener; /* First, so that one pointer is both. */
    Summary summary;
    uint64_t process_time_at_start;
    CallTree *tree;
    SampleLog *log;
    Track tracks[MOST_THREADS];
};

static void begin_thread(Listener *listener, const Tick *tick)
{
    ((Profiler *)listener)->tracks[tick->slot] = (Track){tick->cpu_time, tick->wait_count, UNSEEN};
}

/* Gives the thread's time since its last sample to `node`, and returns that time. */
static uint64_t charge(Profiler *profiler, const Tick *tick, uint32_t node)
{
    Track *track = &profiler->tracks[tick->slot];
    uint64_t spent = tick->cpu_time - track->cpu_time;
    track->cpu_time = tick->cpu_time;
    if (node == OWN_WORK) {
        track->state = IN_OWN_WORK;
        return 0;
    }
    uint16_t breaks = (tick->wait_count != track->wait_count ? BREAK_WAITED : 0) |
                      (track->state == IN_OWN_WORK ? BREAK_OWN_WORK : 0);
    track->wait_count = tick->wait_count;
    track->state = IN_PROGRAM;
    store_add(call_tree_store(profiler->tree), node, (Tally){spent, 1, 0});
    if (profiler->log != NULL)
        sample_log_add(profiler->log, (LogEntry){tick->time, spent, node, tick->thread, 1,
                                                 (uint16_t)tick->slot, breaks});
    return spent;
}

static void take_sample(Listener *listener, const Tick *tick)
{
    Profiler *profiler = (Profiler *)listener;
    /* The timers follow the profiler with the shortest interval. */
    if (tick->cpu_time < profiler->tracks[tick->slot].cpu_time + listener->interval / 8 * 7)
        return;
    uint32_t node = tick->is_paused
                        ? OWN_WORK
                        : call_tree_find(profiler->tree, tick->stack, tick->in_collector);
    profiler->summary.sampled_time += charge(profiler, tick, node);
    profiler->summary.sample_count += node != OWN_WORK;
}

/* What a thread did after its last sample is unknown, and goes to `(program)`. */
static void end_thread(Listener *listener, const Tick *tick, bool is_caller)
{
    Profiler *profiler = (Profiler *)listener;
    const Track *track = &profiler->tracks[tick->slot];
    bool is_program =
        track->state == IN_PROGRAM || (track->state == UNSEEN && is_caller && !tick->is_paused);
    if (is_program && tick->cpu_time > track->cpu_time)
        charge(profiler, tick, call_tree_find(profiler->tree, NULL, false));
}

Profiler *profiler_start(Settings settings, bool record_samples)
{
    Profiler *profiler = pages_new(sizeof *profiler);
    if (profiler == NULL)
        return NULL;
    settings.depth = DEEPEST_STACK;
    profiler->listener = (Listener){.interval = settings.interval,
                                    .tick = take_sample,
                                    .begin = begin_thread,
                                    .end = end_thread};
    profiler->tree = call_tree_new(&settings);
    profiler->log = record_samples ? pages_new(sizeof *profiler->log) : NULL;
    profiler->summary = (Summary){.start_time = system_time(), .has_log = record_samples};
    profiler->process_time_at_start = ticks_process_time();
    if (profiler->tree && (profiler->log || !record_samples) && ticker_add(&profiler->listener))
        return profiler;
    int error = errno;
    profiler_free(profiler);
    errno = error;
    return NULL;
}

static void close_summary(const Profiler *profiler, Summary *summary)
{
    summary->end_time = system_time();
    summary->process_time = ticks_process_time() - profiler->process_time_at_start;
}

void profiler_stop(Profiler *profiler)
{
    ticker_remove(&profiler->listener);
    ticker_lock();
    if (profiler->summary.end_time == 0)
        close_summary(profiler, &profiler->summary);
    ticker_unlock();
}

void profiler_free(Profiler *profiler)
{
    profiler_stop(profiler);
    if (!profiler_was_forked(profiler))
        call_tree_free(profiler->tree);
    pages_free(profiler->log, sizeof *profiler->log);
    pages_free(profiler, sizeof *profiler);
}

bool profiler_is_running(const Profiler *profiler)
{
    return profiler->listener.listening;
}

bool profiler_was_forked(const Profiler *profiler)
{
    return profiler->listener.was_forked;
}

Header *profiler_image(Profiler *profiler, size_t extra, size_t *size)
{
    if (profiler_was_forked(profiler))
        return NULL;
    ticker_lock();
    ticker_check_signal();
    Summary summary = profiler->summary;
    if (summary.end_time == 0)
        close_summary(profiler, &summary);
    summary.entry_count = profiler->log ? profiler->log->count : 0;
    summary.lost_signal = profiler->listener.lost_signal;
    summary.missed_thread = profiler->listener.missed_thread;
    size_t log_size = summary.entry_count * sizeof(LogEntry);
    Header *image =
        store_copy(call_tree_store(profiler->tree), sizeof summary + log_size + extra, size);
    if (image != NULL) {
        memcpy(image_add_section(image, SECTION_CPU_SUMMARY, sizeof summary, 1), &summary,
               sizeof summary);
        void *log =
            image_add_section(image, SECTION_CPU_LOG, sizeof(LogEntry), summary.entry_count);
        if (log_size > 0)
            memcpy(log, profiler->log->entries, log_size);
    }
    ticker_unlock();
    return image;
}
