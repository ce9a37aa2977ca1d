#include "residency/reading.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cpython/pools.h"
#include "platform/memory_map.h"
#include "platform/pages.h"
#include "platform/system.h"
#include "residency/ledger.h"
#include "sampler/recorder.h"

/* A smaller block has too few whole pages to be worth a system call. */
enum { LARGE_BLOCK = 64 * 1024, LARGEST_POOLED = 512, PADDED_SIZE = 528 };

/* glibc's `struct mallinfo2`, which older headers lack. */
typedef struct {
    size_t arena, free_chunks, fast_chunks, mappings, mapped, unused, fast, used, free, top;
} MallocInfo;

static MallocInfo (*read_malloc_info)(void);
static atomic_bool is_reading;
static uint64_t anonymous_at_fork;
static PoolUse pools;
/* The areas of malloc's heaps and of other allocators. A range's `node` is its BlockPlace. */
static Blocks places;

void reading_prepare(void)
{
    if (read_malloc_info == NULL && !(read_malloc_info = dlsym(RTLD_DEFAULT, "mallinfo2")))
        dlerror();
}

void reading_forked(void)
{
    is_reading = false;
    places = (Blocks){0};
    anonymous_at_fork = system_residency().anonymous;
}

static void add_place(const Area *area, BlockPlace place)
{
    mappings_add(&places, (Block){area->start, area->end - area->start, 0, place, 0});
}

/* A library's zeroed data follows its file, and the kernel may have joined it to a neighbour. */
static void add_static_data(RssReading *reading, const Area *area)
{
    const Library *library = library_at(area->start);
    if (library == NULL)
        return;
    uintptr_t end = library->end < area->end ? library->end : area->end;
    uint64_t resident = system_resident_bytes(area->start, end - area->start);
    resident = resident < area->resident ? resident : area->resident;
    *(library == library_at((uintptr_t)&places) ? &reading->own : &reading->static_data) +=
        resident;
}

static void add_area(const Area *area, void *context)
{
    RssReading *reading = context;
    reading->rss += area->resident;
    reading->anonymous += area->anonymous;
    if (area->kind != AREA_FILE && area->kind != AREA_OWN_FILE && area->kind != AREA_SHARED)
        reading->shared +=
            area->anonymous - (area->unshared < area->anonymous ? area->unshared : area->anonymous);
    switch (area->kind) {
    case AREA_FILE:
        reading->files += area->resident - area->anonymous;
        reading->static_data += area->anonymous;
        break;
    case AREA_OWN_FILE: reading->own += area->resident; break;
    case AREA_STACK: reading->stacks += area->resident; break;
    case AREA_ANONYMOUS: add_static_data(reading, area); break;
    case AREA_SHARED: break; /* Sampled as a mapping. */
    case AREA_MALLOC_HEAP:
    case AREA_RESERVED: {
        countdown_lock();
        uint64_t by_pages = area->resident ? ledger_resident_bytes(area->start, area->end) : 0;
        countdown_unlock();
        BlockPlace place = area->kind == AREA_RESERVED ? IN_RESERVATION : IN_MALLOC_HEAP;
        reading->places[place].resident +=
            area->resident > by_pages ? area->resident - by_pages : 0;
        add_place(area, place);
    }
    }
}

static void add_sample(RssReading *reading, const Recorder *recorder, const Block *block)
{
    MemoryKind kind = recorder->store.nodes[block->node].memory;
    uint64_t bytes = block_tally(block).bytes;
    reading->sampled[kind] += bytes;
    if (kind == MEMORY_PAGES)
        return;
    const Block *area = mappings_find(&places, block->address, block->address + 1);
    __auto_type place = &reading->places[area ? area->node : ELSEWHERE];
    place->sampled += bytes;
    place->python += kind == MEMORY_PYTHON ? bytes : 0;
    if (kind == MEMORY_PYTHON && block->size <= LARGEST_POOLED) {
        reading->small_python += bytes;
        reading->padding += area && area->node == IN_MALLOC_HEAP && pools.used ? PADDED_SIZE : 0;
    }
    if (block->size >= LARGE_BLOCK && !(block->address & ASIDE_MARK)) {
        /* With its last page, which malloc counts whole. */
        size_t size = block->size + (size_t)getpagesize() - 1;
        double share = (double)system_untouched_bytes(block->address, size) / (double)block->size;
        place->untouched += (uint64_t)(share * (double)bytes);
    }
}

static void give_to(Recorder *recorder, RssReading reading)
{
    Header *header = recorder->store.header;
    FOR_EACH_SAMPLE(recorder, block)
        add_sample(&reading, recorder, block);
    reading.time = system_time() - header->start_time;
    reading.reserved_at_start = recorder->reserved_at_start;
    reading.anonymous_at_fork = recorder->settings.flags & RECORDING_FORKED ? anonymous_at_fork : 0;
    header->rss_reading = reading;
    header->sections[SECTION_RSS].count = 1;
}

static uintptr_t own_file(void)
{
    uintptr_t address = 0;
    countdown_lock();
    FOR_EACH_RECORDER(recorder)
        address = recorder->backing.mapped ? (uintptr_t)recorder->store.header : address;
    countdown_unlock();
    return address;
}

uint64_t reading_take(bool with_pools)
{
    if (atomic_exchange(&is_reading, true))
        return 0;
    if (with_pools)
        pools = pools_measure();
    MallocInfo info = read_malloc_info ? read_malloc_info() : (MallocInfo){0};
    RssReading reading = {
        .pools_used = pools.used,
        .pools_free = pools.free,
        .malloc_used = info.used,
        .malloc_mapped = info.mapped,
        .malloc_free = info.free,
    };
    if (memory_map_visit(add_area, &reading, own_file())) {
        reading.own += pages_resident();
        countdown_lock();
        FOR_EACH_RECORDER(recorder) {
            if (!recorder->has_last_reading)
                give_to(recorder, reading);
        }
        countdown_unlock();
    }
    blocks_free(&places);
    is_reading = false;
    return anonymous_at_fork ? reading.anonymous - reading.shared : 0;
}

static void add_reservation(const Area *area, void *total)
{
    if (area->kind != AREA_RESERVED)
        return;
    *(uint64_t *)total += area->resident;
    countdown_lock();
    if (libraries_hide_blocks() && ledger_resident_bytes(area->start, area->end) == 0)
        ledger_add_range(area->start, area->end - area->start, NULL);
    countdown_unlock();
}

uint64_t reading_find_reservations(void)
{
    uint64_t total = 0;
    memory_map_visit(add_reservation, &total, 0);
    return total;
}
