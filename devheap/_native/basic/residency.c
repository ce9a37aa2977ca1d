/* The parts of RSS where the system gives only its total: those that the samples and pymalloc
 * know. The rest is unexplained. They are read when a profile is taken. */
#include "cpython/allocator.h"
#include "cpython/pools.h"
#include "sampler/history.h"
#include "system/native.h"

void residency_watch_begin(Recorder *recorder) {}
void residency_watch_end(void) {}
void residency_note_file(void) {}
void residency_measure_ledger(bool is_last) {}

static void give_to(Recorder *recorder, RssReading reading)
{
    FOR_EACH_SAMPLE(recorder, block) {
        MemoryKind kind = recorder->store.nodes[block->node].memory;
        reading.sampled[kind] += block_tally(block).bytes;
        if (kind == MEMORY_PYTHON)
            reading.places[ELSEWHERE].python += block_tally(block).bytes;
        if (kind == MEMORY_PYTHON && block->size <= LARGEST_POOLED)
            reading.small_python += block_tally(block).bytes;
    }
    Header *header = recorder->store.header;
    reading.time = system_time() - header->start_time;
    header->rss_reading = reading;
    header->sections[SECTION_RSS].count = 1;
    history_note_rss(header, reading.rss);
    recorder_save_soon(recorder);
}

void residency_measure(bool is_last)
{
    uint64_t rss = system_rss();
    if (rss == 0)
        return;
    int64_t left = countdown_suspend();
    PoolUse pools = is_last && thread_is_of_main_interpreter() ? pools_measure() : (PoolUse){0};
    lane.left = left;
    countdown_lock();
    FOR_EACH_RECORDER(recorder) {
        if (!recorder->has_last_reading)
            give_to(recorder,
                    (RssReading){.rss = rss, .pools_used = pools.used, .pools_free = pools.free});
    }
    countdown_unlock();
}
