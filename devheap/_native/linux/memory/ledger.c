#include "linux/memory/ledger.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "linux/memory/page_map.h"
#include "linux/system.h"
#include "sampler/recorder.h"

/* Pages are charged in pieces, each to the line that first made any of it resident. */
enum { PIECE = 256 * 1024, PIECES_AT_ONCE = 64, MOST_OWNERS = 32 };
/* Some runtimes reserve terabytes, and fill them from the start. */
#define LARGEST_RANGE (UINT64_C(64) << 30)

/* Past the last page that a range has had, a brief scan looks only this far. */
#define LOOK_AHEAD (UINT64_C(256) << 20)

bool ledger_has_ranges;
/* A range's `ordinal` is its owner, and its `node` is how many pieces from its start the last
 * resident one may be. A piece's `size` is its resident bytes at the last scan. */
static Ranges ranges;
static Blocks pieces = {.is_unfiltered = true};
/* What a scan has still to find, of the growth of RSS since the last one. */
static int64_t unfound;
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
    unfound -= change;
    if (piece != NULL && (piece->size = resident) == 0)
        blocks_remove(&pieces, piece);
    FOR_EACH_RECORDER(recorder) {
        if (is_charged && recorder->settings.flags & RECORDING_NATIVE)
            change_piece(recorder, key, change);
    }
}

typedef enum { NOTE_ONLY, CHARGE_LOSSES, CHARGE_GAINS, CHARGE_FAR_GAINS, PASS_COUNT } Pass;

static uint64_t known_size(uintptr_t piece)
{
    const Block *known = blocks_find(&pieces, piece | PIECE_MARK);
    return known ? known->size : 0;
}

/* An empty piece can lose nothing, and a full one can gain nothing. */
static bool may_have_changed(uintptr_t start, uintptr_t stop, Pass pass)
{
    for (uintptr_t end; start < stop; start = end) {
        end = end_of_piece(start, stop);
        if (known_size(start) != (pass == CHARGE_LOSSES ? 0 : end - start))
            return true;
    }
    return false;
}

static void scan_pieces(PageMap *map, Block *range, uintptr_t start, uintptr_t stop, Pass pass)
{
    static unsigned char is_resident[PIECES_AT_ONCE * (PIECE / 4096)];
    size_t page = (size_t)getpagesize();
    if (!may_have_changed(start, stop, pass) ||
        !page_map_list(map, start, (stop - start) / page, is_resident))
        return;
    const unsigned char *next = is_resident;
    for (uintptr_t end; start < stop; start = end) {
        end = end_of_piece(start, stop);
        uint64_t resident = 0, reach = (end - range->address + PIECE - 1) / PIECE;
        for (size_t count = (end - start) / page; count > 0; count--)
            resident += *next++ * page;
        if (resident > 0 && reach > range->node)
            range->node = (uint32_t)reach;
        if (pass != CHARGE_LOSSES || resident < known_size(start))
            set_piece(start, resident, pass != NOTE_ONLY);
    }
}

/* From `*cursor` on. False if the time ran out, and then the cursor says where. */
static bool scan_range(PageMap *map, Block *range, Pass pass, uintptr_t *cursor, uint64_t deadline)
{
    uintptr_t limit = range->address + range->size;
    uintptr_t start = *cursor > range->address ? *cursor : range->address;
    for (uintptr_t stop; start < limit; start = stop) {
        uintptr_t reach = range->address + (uint64_t)range->node * PIECE;
        uintptr_t near = (reach + LOOK_AHEAD) & ~(uintptr_t)(PIECE - 1);
        if (start >= (pass == CHARGE_LOSSES ? reach : near) && pass != CHARGE_FAR_GAINS &&
            pass != NOTE_ONLY)
            break;
        if (pass == CHARGE_FAR_GAINS && start < near && (start = near) >= limit)
            break;
        if (pass >= CHARGE_GAINS && unfound < PIECE)
            break;
        if (system_thread_time() > deadline && (pass != NOTE_ONLY || start >= near)) {
            *cursor = start;
            return false;
        }
        stop = end_of_piece(start + (PIECES_AT_ONCE - 1) * PIECE, limit);
        scan_pieces(map, range, start, stop, pass);
    }
    *cursor = limit;
    return true;
}

/* Goes on from where the last such pass ran out of time, and once round to there. */
static bool make_pass(PageMap *map, Pass pass, uint64_t deadline)
{
    static uintptr_t cursors[PASS_COUNT];
    uintptr_t *cursor = &cursors[pass];
    for (int rounds = *cursor ? 2 : 1; rounds > 0; rounds--, *cursor = 0) {
        for (Block *range; (range = ranges_find(&ranges, *cursor, UINTPTR_MAX)) != NULL;) {
            if (!scan_range(map, range, pass, cursor, deadline))
                return false;
        }
    }
    return true;
}

/* Losses first, or memory that an allocator moved would make a peak that never was. */
bool ledger_scan(LedgerScan scan)
{
    static const uint64_t SHARES[PASS_COUNT] = {0, 2000000, 4000000, 300000}; /* Nanoseconds. */
    PageMap map;
    if (!page_map_open(&map)) {
        recorders_flag(RECORDING_NO_PAGE_MAP);
        return true;
    }
    bool is_whole = true;
    unfound = scan.growth > 0 ? scan.growth : INT64_MAX / 2;
    for (Pass pass = scan.growth > 0 ? CHARGE_GAINS : CHARGE_LOSSES; pass < PASS_COUNT; pass++) {
        uint64_t share = scan.is_brief              ? SHARES[pass]
                         : pass == CHARGE_FAR_GAINS ? 100 * SHARES[pass]
                                                    : 0;
        bool is_done = make_pass(&map, pass, share ? system_thread_time() + share : UINT64_MAX);
        is_whole &= is_done || pass == CHARGE_FAR_GAINS;
    }
    page_map_close(&map);
    return is_whole;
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
    if (!ranges_add(&ranges, range))
        return;
    ledger_has_ranges = true;
    if (owner != NULL)
        return add_owner(owner);
    PageMap map; /* The deadline is only for what lies far past the last resident page. */
    if (page_map_open(&map))
        scan_range(&map, ranges_find(&ranges, start, start + 1), NOTE_ONLY, &start,
                   system_thread_time() + 1000000);
    page_map_close(&map);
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
    for (Block whole, rest[2]; ranges_cut(&ranges, start, end, &whole, rest); found = true) {
        uintptr_t limit = whole.address + whole.size, first = start & ~(uintptr_t)(PIECE - 1);
        uintptr_t reach = whole.address + (uint64_t)whole.node * PIECE;
        for (uintptr_t at = first > whole.address ? first : whole.address;
             at < end && at < limit && at < reach; at = end_of_piece(at, limit))
            set_piece(at, 0, true);
    }
    ledger_has_ranges = ranges.count > 0;
    return found;
}

void ledger_yield_to_block(uintptr_t address)
{
    const Block *range = ranges_find(&ranges, address, address + 1);
    if (range != NULL)
        ledger_remove_range(range->address, range->size);
}

void ledger_yield_to_library(const Library *library)
{
    FOR_EACH_RANGE(&ranges, range) {
        if (range->ordinal == (uintptr_t)library)
            ledger_remove_range(range->address, range->size);
    }
}

bool ledger_has(uintptr_t start, uintptr_t end)
{
    return ranges_find(&ranges, start, end) != NULL;
}

uint64_t ledger_resident_bytes(uintptr_t start, uintptr_t end)
{
    uint64_t total = 0;
    for (const Block *range; start < end && (range = ranges_find(&ranges, start, end));) {
        uintptr_t limit = range->address + range->size;
        uintptr_t reach = range->address + (uint64_t)range->node * PIECE;
        for (uintptr_t at = range->address; at < end && at < reach && at < limit;
             at = end_of_piece(at, limit))
            total += at >= start ? known_size(at) : 0;
        start = limit;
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
    ranges_free(&ranges);
    blocks_free(&pieces);
    ledger_forked(false);
}

/* A child keeps its parent's pieces, so that it is charged only for what it adds. */
void ledger_forked(bool intact)
{
    if (intact)
        return;
    ranges = (Ranges){0};
    pieces = (Blocks){.is_unfiltered = true};
    ledger_has_ranges = false;
}
