#include "linux/memory/reading.h"

#include <stdatomic.h>
#include <unistd.h>

#include "cpython/pools.h"
#include "linux/memory/allocators.h"
#include "linux/memory/estimate.h"
#include "linux/memory/ledger.h"
#include "linux/memory/page_map.h"
#include "sampler/pages.h"
#include "sampler/recorder.h"
#include "system/memory_map.h"

/* A smaller block has too few whole pages to be worth a system call. */
enum { LARGE_BLOCK = 64 * 1024, LARGEST_POOLED = 512, PADDED_SIZE = 528, ARENA_SIZE = 1 << 20 };
/* What a quick reading may spend: on the map in nanoseconds, and on the samples. */
enum { LONGEST_LOOK_AT_MAP = 6000000, MOST_SLOTS = 16384, MOST_LOOKS_AT_PAGES = 512 };
enum { LAST_FEW_BLOCKS = 16 };

typedef struct {
    RssReading figures;
    Thoroughness thoroughness;
    PageMap pages;
    SampledHeaps heaps;
    uint64_t own_file;
    int64_t other_anonymous; /* Resident, and neither static data nor our own. */
} Survey;

bool reading_knows_reservations;
static atomic_bool is_reading;
static uint64_t anonymous_at_fork;
/* The areas of malloc's heaps and of other allocators. A range's `node` is its BlockPlace. */
static Ranges places;
static Ranges reservations;

void reading_forked(bool is_intact)
{
    is_reading = false;
    places = (Ranges){0};
    if (!is_intact)
        reservations = (Ranges){0};
    anonymous_at_fork = system_residency().anonymous;
}

void reading_note_unmapping(uintptr_t start, size_t size)
{
    for (Block whole, rest[2]; ranges_cut(&reservations, start, start + size, &whole, rest);)
        continue;
    reading_knows_reservations = reservations.count > 0;
}

void reading_note_reservation(uintptr_t start, size_t size)
{
    reading_note_unmapping(start, size);
    reading_knows_reservations |=
        ranges_add(&reservations, (Block){.address = start, .size = size});
}

/* A library's zeroed data follows its file, and the kernel may have joined it to a neighbour. */
static void add_static_data(Survey *survey, const Area *area)
{
    const Library *library = area->resident ? library_at(area->start) : NULL;
    if (library == NULL)
        return;
    uint64_t size = (library->end < area->end ? library->end : area->end) - area->start;
    page_map_ration(&survey->pages, size, survey->thoroughness == READ_QUICKLY ? 128 : UINT32_MAX);
    uint64_t resident =
        survey->pages.file < 0 ? size : page_map_measure(&survey->pages, area->start, size).own;
    resident = resident < area->resident ? resident : area->resident;
    survey->other_anonymous -= (int64_t)resident;
    RssReading *reading = &survey->figures;
    *(library == library_at((uintptr_t)&places) ? &reading->own : &reading->static_data) +=
        resident;
}

static AreaKind kind_of(const Survey *survey, const Area *area)
{
    if (survey->thoroughness == READ_EXACTLY || area->kind != AREA_ANONYMOUS || !area->resident)
        return area->kind;
    countdown_lock();
    bool is_reserved = ranges_find(&reservations, area->start, area->start + 1) != NULL;
    countdown_unlock();
    return is_reserved ? AREA_RESERVED : area->kind;
}

static void add_area(const Area *area, void *context)
{
    Survey *survey = context;
    RssReading *reading = &survey->figures;
    AreaKind kind = kind_of(survey, area);
    reading->rss += area->resident;
    reading->anonymous += area->anonymous;
    if (area->kind != AREA_FILE && area->kind != AREA_OWN_FILE && area->kind != AREA_SHARED)
        reading->shared +=
            area->anonymous - (area->unshared < area->anonymous ? area->unshared : area->anonymous);
    switch (kind) {
    case AREA_FILE:
        reading->files += area->resident - area->anonymous;
        reading->static_data += area->anonymous;
        break;
    case AREA_OWN_FILE: reading->own += survey->own_file = area->resident; break;
    case AREA_STACK: reading->stacks += area->resident; break;
    case AREA_ANONYMOUS:
        survey->other_anonymous += (int64_t)area->resident;
        add_static_data(survey, area);
        break;
    case AREA_SHARED: break; /* Sampled as a mapping. */
    case AREA_MALLOC_HEAP:
    case AREA_RESERVED: {
        countdown_lock();
        uint64_t by_pages = area->resident ? ledger_resident_bytes(area->start, area->end) : 0;
        countdown_unlock();
        BlockPlace place = kind == AREA_RESERVED ? IN_RESERVATION : IN_MALLOC_HEAP;
        reading->places[place].resident +=
            area->resident > by_pages ? area->resident - by_pages : 0;
        ranges_add(&places, (Block){area->start, area->end - area->start, 0, place, 0});
    }
    }
}

static uint64_t rounded_up(uint64_t size)
{
    return (size + 15) & ~(uint64_t)15;
}

/* The block stands for `weight` like it. */
static void add_sample(Survey *survey, const Recorder *recorder, const Block *block, double weight)
{
    RssReading *reading = &survey->figures;
    MemoryKind kind = recorder->store.nodes[block->node].memory;
    double count = weight * (double)block_tally(block).bytes / (double)block->size;
    uint64_t bytes = (uint64_t)(weight * (double)block_tally(block).bytes);
    reading->sampled[kind] += bytes;
    if (kind == MEMORY_PAGES)
        return;
    const Block *area = ranges_find(&places, block->address, block->address + 1);
    BlockPlace where = area ? area->node : ELSEWHERE;
    __auto_type place = &reading->places[where];
    place->sampled += bytes;
    place->python += kind == MEMORY_PYTHON ? bytes : 0;
    bool is_small = kind == MEMORY_PYTHON && block->size <= LARGEST_POOLED;
    reading->small_python += is_small ? bytes : 0;
    if (is_small && allocator_was_pymalloc()) {
        uint64_t padding = where == IN_MALLOC_HEAP ? (uint64_t)(weight * PADDED_SIZE) : 0;
        reading->padding += padding;
        survey->heaps.in_malloc_heaps += padding;
        survey->heaps.in_pools += (uint64_t)(count * (double)rounded_up(block->size));
    } else if (where == IN_MALLOC_HEAP) {
        uint64_t chunk = block->size < 24 ? 32 : rounded_up(block->size + 8);
        survey->heaps.in_malloc_heaps += (uint64_t)(count * (double)chunk);
    } else if (where == ELSEWHERE && (kind == MEMORY_PYTHON || kind == MEMORY_MALLOC)) {
        survey->heaps.mapped_by_malloc += bytes;
    }
    /* Most threads use only the first page of their frame stack. */
    if ((block->size >= LARGE_BLOCK || kind == MEMORY_FRAMES) && !(block->address & ASIDE_MARK)) {
        /* With its last page, which malloc counts whole. */
        size_t size = block->size + (size_t)getpagesize() - 1;
        PageUse use = page_map_measure(&survey->pages, block->address, size);
        uint64_t untouched = (uint64_t)(count * (double)use.absent);
        place->untouched += untouched;
        if (block->ordinal + LAST_FEW_BLOCKS > recorder->last_ordinal)
            reading->just_allocated += untouched;
    }
}

/* In a large table, a quick reading has every so many slots stand for the rest. */
static void add_samples(Survey *survey, const Recorder *recorder)
{
    bool is_quick = survey->thoroughness == READ_QUICKLY;
    page_map_ration(&survey->pages, recorder->store.header->live,
                    is_quick ? MOST_LOOKS_AT_PAGES : UINT32_MAX);
    const BlockTable tables[] = {recorder->blocks.table,
                                 recorder->blocks.old,
                                 {recorder->mappings.slots, recorder->mappings.used}};
    for (size_t at = 0; at < sizeof tables / sizeof *tables; at++) {
        size_t all = tables[at].capacity, step = is_quick ? all / MOST_SLOTS + 1 : 1;
        for (size_t slot = 0; slot < all; slot += step) {
            const Block *block = &tables[at].slots[slot];
            if (block->address && (step == 1 || block->size < HUGE_BLOCK || at == 2))
                add_sample(survey, recorder, block, (double)step);
        }
        if (step == 1 || at == 2)
            continue;
        FOR_EACH_BLOCK(&recorder->huge, huge) {
            const Block *block = blocks_find(&recorder->blocks, huge->address);
            if (block != NULL && (size_t)(block - tables[at].slots) < all)
                add_sample(survey, recorder, block, 1);
        }
    }
}

/* pymalloc calls the rest of its newest arena free, though it has never touched those pages. */
static void discount_untouched_pools(Survey *survey)
{
    RssReading *reading = &survey->figures;
    uint64_t others = reading->places[ELSEWHERE].sampled - reading->places[ELSEWHERE].untouched;
    if (reading->malloc_mapped > survey->heaps.mapped_by_malloc) /* It counts whole pages. */
        others += reading->malloc_mapped - survey->heaps.mapped_by_malloc;
    int64_t excess =
        (int64_t)(reading->pools_used + reading->pools_free + others) - survey->other_anonymous;
    uint64_t most = reading->pools_free < ARENA_SIZE ? reading->pools_free : ARENA_SIZE;
    if (excess > 0)
        reading->pools_free -= (uint64_t)excess < most ? (uint64_t)excess : most;
}

static void give_to(Recorder *recorder, Survey survey)
{
    Header *header = recorder->store.header;
    RssReading *reading = &survey.figures;
    add_samples(&survey, recorder);
    /* With no word from malloc, what was in its heaps before us would pass for free. */
    if (!allocators_reconcile(reading, survey.heaps, survey.thoroughness == READ_EXACTLY))
        reading->places[IN_MALLOC_HEAP].resident = 0;
    discount_untouched_pools(&survey);
    reading->time = system_time() - header->start_time;
    reading->reserved_at_start = recorder->reserved_at_start;
    reading->anonymous_at_fork =
        recorder->settings.flags & RECORDING_FORKED ? anonymous_at_fork : 0;
    header->rss_reading = *reading;
    header->sections[SECTION_RSS].count = 1;
    header->flags |= survey.pages.file < 0 ? RECORDING_NO_PAGE_MAP : 0;
    recorder_save_soon(recorder);
}

static uintptr_t own_file(void)
{
    uintptr_t address = 0;
    countdown_lock();
    FOR_EACH_RECORDER(recorder)
        address = address ? address : (uintptr_t)recorder->backing.mirror.mapping;
    countdown_unlock();
    return address;
}

static void add_own_pages(uintptr_t start, size_t size, void *context)
{
    Survey *survey = context;
    page_map_ration(&survey->pages, size, survey->thoroughness == READ_QUICKLY ? 32 : UINT32_MAX);
    uint64_t own = page_map_measure(&survey->pages, start, size).own;
    survey->figures.own += own;
    survey->other_anonymous -= (int64_t)own;
}

static bool survey_areas(Survey *survey)
{
    if (survey->thoroughness == READ_EXACTLY) {
        allocators_ask(&survey->figures, thread_is_of_main_interpreter());
        return memory_map_visit(add_area, survey, own_file());
    }
    if (!memory_map_estimate(add_area, survey, own_file(), LONGEST_LOOK_AT_MAP))
        return false;
    /* The kernel keeps these totals, which beat our estimates. */
    RssReading *reading = &survey->figures;
    Residency totals = system_residency();
    if (totals.anonymous != 0) {
        uint64_t unshared = reading->anonymous - reading->shared;
        reading->shared =
            reading->shared && totals.anonymous > unshared ? totals.anonymous - unshared : 0;
        reading->rss = totals.now;
        reading->anonymous = totals.anonymous;
        reading->files =
            totals.in_files - (survey->own_file < totals.in_files ? survey->own_file : 0);
    }
    return true;
}

uint64_t reading_take(Thoroughness thoroughness)
{
    if (atomic_exchange(&is_reading, true))
        return 0;
    Survey survey = {.thoroughness = thoroughness};
    page_map_open(&survey.pages);
    bool is_read = survey_areas(&survey) && survey.figures.rss != 0;
    if (is_read) {
        pages_visit(add_own_pages, &survey);
        countdown_lock();
        FOR_EACH_RECORDER(recorder) {
            if (!recorder->has_last_reading)
                give_to(recorder, survey);
        }
        countdown_unlock();
    }
    page_map_close(&survey.pages);
    ranges_free(&places);
    is_reading = false;
    return anonymous_at_fork && is_read ? survey.figures.anonymous - survey.figures.shared : 0;
}

static void add_reservation(const Area *area, void *total)
{
    if (area->kind != AREA_RESERVED)
        return;
    *(uint64_t *)total += area->resident;
    countdown_lock();
    reading_note_reservation(area->start, area->end - area->start);
    if (libraries_hide_blocks() && !ledger_has(area->start, area->end))
        ledger_add_range(area->start, area->end - area->start, NULL);
    countdown_unlock();
}

uint64_t reading_find_reservations(void)
{
    uint64_t total = 0;
    memory_map_visit(add_reservation, &total, 0);
    return total;
}
