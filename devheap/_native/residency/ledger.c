#include "residency/ledger.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "platform/system.h"
#include "sampler/recorder.h"

/* Pages are charged in pieces, each to the line that first made any of it resident. */
enum { PIECE = 256 * 1024, PIECES_AT_ONCE = 256, MOST_OWNERS = 32 };
/* Some runtimes reserve terabytes, and fill them from the start. */
#define LARGEST_RANGE (UINT64_C(64) << 30)

bool ledger_has_ranges;
/* A range's `ordinal` is its owner, and its `node` is how many pieces from its start the last
 * resident one may be. A piece's `size` is its resident bytes at the last scan. */
static Blocks ranges, pieces = {.is_unfiltered = true};
static Library *_Atomic owners[MOST_OWNERS];

static uintptr_t end_of_piece(uintptr_t start, uintptr_t limit)
{
    uintptr_t end = (start | (PIECE - 1)) + 1;
    return end < limit ? end : limit;
}

static void change_piece(Recorder *recorder, uintptr_t key, int64_t change)
{
    Store *store = &recorder->store;
    Block *block = blocks_find(&recorder->blocks, key);
    uint64_t amount = (uint64_t)(change < 0 ? -change : change);
    if (block != NULL && change > 0) {
        block->size += amount;
        store_add(store, block->node, (Tally){amount, 0, 0});
    } else if (block != NULL && amount < block->size) {
        block->size -= amount;
        store_subtract(store, block->node, (Tally){amount, 0, 0});
    } else if (block != NULL) {
        store_subtract(store, block->node, block_tally(block));
        blocks_remove(&recorder->blocks, block);
    } else if (change > 0 && store->header->last_call != NODE_ROOT) {
        Block added = {key, amount, ++recorder->last_ordinal, (uint32_t)store->header->last_call,
                       0};
        if (blocks_add(&recorder->blocks, added))
            store_add(store, added.node, block_tally(&added));
    }
    recorder_keep_up(recorder);
}

static void set_piece(uintptr_t start, uint64_t resident, bool is_charged)
{
    uintptr_t key = start | PIECE_MARK;
    Block *piece = blocks_find(&pieces, key);
    int64_t change = (int64_t)(resident - (piece ? piece->size : 0));
    if (change == 0 ||
        (piece == NULL && !blocks_add(&pieces, (Block){.address = key, .size = resident})))
        return;
    if (piece != NULL && (piece->size = resident) == 0)
        blocks_remove(&pieces, piece);
    FOR_EACH_RECORDER(recorder) {
        if (is_charged && recorder->settings.flags & RECORDING_NATIVE)
            change_piece(recorder, key, change);
    }
}

typedef enum { NOTE_ONLY, CHARGE_LOSSES, CHARGE_ALL } Charging;

static void scan_range(Block *range, Charging charging)
{
    static unsigned char present[PIECES_AT_ONCE * (PIECE / 4096)];
    size_t page = (size_t)getpagesize();
    uintptr_t limit = range->address + range->size;
    for (uintptr_t start = range->address; start < limit;) {
        uintptr_t stop = end_of_piece(start + (PIECES_AT_ONCE - 1) * PIECE, limit);
        bool is_mapped = system_find_present_pages(start, stop - start, present);
        /* Most of a reservation is never touched. */
        size_t reach = (stop - range->address + PIECE - 1) / PIECE;
        if (is_mapped && memchr(present, 1, (stop - start) / page) != NULL) {
            range->node = reach > range->node ? (uint32_t)reach : range->node;
        } else if ((start - range->address) / PIECE >= range->node) {
            start = stop;
            continue;
        }
        const unsigned char *next = present;
        for (uintptr_t end; start < stop; start = end) {
            end = end_of_piece(start, stop);
            size_t count = (end - start) / page, resident = 0;
            for (size_t i = 0; is_mapped && i < count; i++)
                resident += next[i] & 1;
            next += count;
            const Block *known =
                charging == CHARGE_LOSSES ? blocks_find(&pieces, start | PIECE_MARK) : NULL;
            if (charging != CHARGE_LOSSES || (known != NULL && resident * page < known->size))
                set_piece(start, resident * page, charging != NOTE_ONLY);
        }
    }
}

/* Losses first, or memory that an allocator moved would make a peak that never was. */
void ledger_scan(void)
{
    for (Charging charging = pieces.count ? CHARGE_LOSSES : CHARGE_ALL; charging <= CHARGE_ALL;
         charging++) {
        for (size_t at = 0; at < ranges.count; at++)
            scan_range(&ranges.slots[at], charging);
    }
}

static void add_owner(Library *owner)
{
    for (int at = 0; at < MOST_OWNERS; at++) {
        if (owners[at] == NULL || owners[at] == owner) {
            owners[at] = owner;
            return;
        }
    }
}

void ledger_add_range(uintptr_t start, size_t size, Library *owner)
{
    ledger_remove_range(start, size);
    Block range = {start, size < LARGEST_RANGE ? size : LARGEST_RANGE, (uintptr_t)owner, 0, 0};
    if (!mappings_add(&ranges, range))
        return;
    ledger_has_ranges = true;
    if (owner != NULL)
        return add_owner(owner);
    scan_range(mappings_find(&ranges, start, start + 1), NOTE_ONLY);
    for (size_t at = 0; at < libraries_count(); at++) {
        if (library_hides_its_blocks(libraries_get(at)))
            add_owner(libraries_get(at));
    }
}

/* What is left of a piece that is cut in two comes back at the next scan. */
bool ledger_remove_range(uintptr_t start, size_t size)
{
    bool found = false;
    uintptr_t end = start + size;
    for (Block *slot; (slot = mappings_find(&ranges, start, end)); found = true) {
        Block head = *slot, tail = *slot;
        uintptr_t limit = slot->address + slot->size, first = start & ~(uintptr_t)(PIECE - 1);
        mappings_remove(&ranges, slot);
        for (uintptr_t at = first > head.address ? first : head.address; at < end && at < limit;
             at = end_of_piece(at, limit))
            set_piece(at, 0, true);
        head.size = start > head.address ? start - head.address : 0;
        tail.address = end;
        tail.size = end < limit ? limit - end : 0;
        if (head.size > 0)
            mappings_add(&ranges, head);
        if (tail.size > 0)
            mappings_add(&ranges, tail);
    }
    ledger_has_ranges = ranges.count > 0;
    return found;
}

void ledger_yield_to_block(uintptr_t address)
{
    const Block *range = mappings_find(&ranges, address, address + 1);
    if (range != NULL)
        ledger_remove_range(range->address, range->size);
}

void ledger_yield_to_library(const Library *library)
{
    for (size_t at = ranges.count; at-- > 0;) {
        if (ranges.slots[at].ordinal == (uintptr_t)library)
            ledger_remove_range(ranges.slots[at].address, ranges.slots[at].size);
    }
}

uint64_t ledger_resident_bytes(uintptr_t start, uintptr_t end)
{
    uint64_t total = 0;
    for (const Block *range; start < end && (range = mappings_find(&ranges, start, end));) {
        uintptr_t from = range->address > start ? range->address : start;
        start = range->address + range->size < end ? range->address + range->size : end;
        total += system_resident_bytes(from, start - from);
    }
    return total;
}

bool ledger_may_grow_in(const Library *called)
{
    for (int at = 0; at < MOST_OWNERS && owners[at] != NULL; at++) {
        if (!owners[at]->is_counted_by_blocks && library_may_call(called, owners[at]))
            return true;
    }
    return false;
}

void ledger_clear(void)
{
    blocks_free(&ranges);
    blocks_free(&pieces);
    ledger_forked(false);
}

/* A child keeps its parent's pieces, so that it is charged only for what it adds. */
void ledger_forked(bool intact)
{
    if (intact)
        return;
    ranges = (Blocks){0};
    pieces = (Blocks){.is_unfiltered = true};
    ledger_has_ranges = false;
}
