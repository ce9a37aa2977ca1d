#include "snapshot/survivors.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "hooks/frees.h"
#include "system/system.h"

/* Each 32 MiB region has two bitmaps of 256 KiB, and each 4 GiB zone a table of its regions. Only
 * the pages in use become real, but all that is mapped counts against RLIMIT_AS. */
enum { GRAIN_BITS = 4, REGION_BITS = 25, ZONE_BITS = 32, ZONE_COUNT = 1 << 16 };
enum { REGIONS_PER_ZONE = 1 << (ZONE_BITS - REGION_BITS) };
static const size_t BITMAP_SIZE = (size_t)1 << (REGION_BITS - GRAIN_BITS - 3);
#define NO_BITMAPS ((void *)UINTPTR_MAX)

typedef void *_Atomic Slot;
static Slot zones[ZONE_COUNT];
static bool current; /* Which of the two is being filled. */

static inline void *contents_of(Slot *slot, size_t size, bool creates)
{
    void *found = atomic_load_explicit(slot, memory_order_relaxed);
    if (found != NULL || !creates)
        return found;
    void *new = system_map(size, MAP_OWN);
    new = new ? new : NO_BITMAPS;
    if (!atomic_compare_exchange_strong(slot, &found, new) && new != NO_BITMAPS)
        system_unmap(new, size);
    return atomic_load(slot);
}

static inline atomic_uchar *bitmaps_of(const void *block, bool creates)
{
    uint64_t address = (uintptr_t)block;
    Slot *zone = contents_of(&zones[(address >> ZONE_BITS) % ZONE_COUNT],
                             REGIONS_PER_ZONE * sizeof(Slot), creates);
    if (zone == NULL || zone == NO_BITMAPS)
        return (void *)zone;
    Slot *region = &zone[(address >> REGION_BITS) % REGIONS_PER_ZONE];
    return contents_of(region, 2 * BITMAP_SIZE, creates);
}

static inline size_t byte_of(const void *block, bool which)
{
    return which * BITMAP_SIZE + ((uintptr_t)block >> (GRAIN_BITS + 3)) % BITMAP_SIZE;
}

static inline unsigned char bit_of(const void *block)
{
    return 1 << ((uintptr_t)block >> GRAIN_BITS & 7);
}

static inline bool is_set(const void *block, bool which)
{
    atomic_uchar *pair = bitmaps_of(block, false);
    return pair == NO_BITMAPS || /* Its objects will seem new each time. */
           (pair && atomic_load_explicit(pair + byte_of(block, which), memory_order_relaxed) &
                        bit_of(block));
}

static void note_free(const void *block)
{
    if (block == NULL || is_set(block, current))
        return;
    atomic_uchar *pair = bitmaps_of(block, true);
    if (pair != NO_BITMAPS)
        atomic_fetch_or_explicit(pair + byte_of(block, current), bit_of(block),
                                 memory_order_relaxed);
}

static void clear(bool which)
{
    for (size_t at = 0; at < ZONE_COUNT; at++) {
        Slot *zone = contents_of(&zones[at], 0, false);
        for (size_t region = 0; zone && zone != NO_BITMAPS && region < REGIONS_PER_ZONE; region++) {
            char *pair = contents_of(&zone[region], 0, false);
            if (pair && pair != NO_BITMAPS)
                system_zero_pages(pair + which * BITMAP_SIZE, BITMAP_SIZE);
        }
    }
}

void survivors_start(void)
{
    frees_watch(note_free);
}

void survivors_stop(void)
{
    frees_unwatch(note_free);
    clear(current);
}

void survivors_set_aside(void)
{
    current = !current;
}

void survivors_drop_set_aside(void)
{
    clear(!current);
}

bool was_freed_before_walk(const void *block)
{
    return is_set(block, !current);
}

bool was_freed_since_walk(const void *block)
{
    return is_set(block, current);
}
