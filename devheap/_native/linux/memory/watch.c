#include "linux/memory/watch.h"

#include <errno.h>
#include <stdatomic.h>

#include "cpython/pools.h"
#include "linux/memory/allocators.h"
#include "linux/memory/ledger.h"
#include "linux/memory/reading.h"
#include "linux/system.h"
#include "sampler/history.h"

#define MILLISECOND INT64_C(1000000)
#define MIB (UINT64_C(1) << 20)
/* A call shorter than this cannot have touched many pages. */
#define SHORT_CALL (MILLISECOND / 10)
#define BETWEEN_READING_CHECKS (20 * MILLISECOND)
/* RSS is read again once it has moved by this much, and by a tenth. */
#define LEAST_MOVE (16 * MIB)
/* A private mapping of this size is nearly always a buffer or an arena that is filled bit by
 * bit. */
#define LARGE_MAPPING (16 * MIB)

enum { MOST_BRIEF_SCANS = 4 };

/* Lets work take one part in `share` of the time, and save up to `most` nanoseconds of it. */
typedef struct {
    int64_t share, most, paid_until;
} Budget;

static Budget for_scans = {50, 50 * MILLISECOND, 0}, for_readings = {500, 40 * MILLISECOND, 0};

static bool can_afford(const Budget *budget)
{
    return budget->paid_until <= (int64_t)system_time();
}

static void pay(Budget *budget, uint64_t began)
{
    int64_t now = (int64_t)system_time(), earliest = now - budget->most * budget->share;
    budget->paid_until = budget->paid_until > earliest ? budget->paid_until : earliest;
    budget->paid_until += (int64_t)(system_thread_time() - began) * budget->share;
}

static bool takes_readings;
static unsigned users, short_steps, scans;
static bool is_forked_child;
static uint64_t last_look, next_reading_check, rss_at_scan, highest_scanned;
/* What the last reading saw. */
static struct {
    uint64_t rss, live, faults;
    bool is_exact;
} then;
static atomic_int calls_under_way;
static bool has_called_since_scan, has_released;
static THREAD_LOCAL uint64_t call_began;

static uint64_t distance(uint64_t one, uint64_t other)
{
    return one > other ? one - other : other - one;
}

static void set_last_call(const StackCopy *stack)
{
    FOR_EACH_RECORDER(recorder) {
        uint32_t node = recorder_wants(recorder, stack, MEMORY_PAGES)
                            ? recorder_find_node(recorder, stack, MEMORY_PAGES)
                            : NODE_ROOT;
        if (node != OWN_WORK)
            recorder->store.header->last_call = node;
    }
}

/* With no call to blame, the pages were touched under the GIL, most likely by the running line. */
static void scan(const StackCopy *stack, void *unused)
{
    uint64_t began = system_thread_time();
    if (stack != NULL && !has_called_since_scan && calls_under_way == 0)
        set_last_call(stack);
    has_called_since_scan = calls_under_way > 0;
    uint64_t rss = system_rss();
    /* Pages can also go by ways that we do not see, so now and then we look at all. */
    bool only_grew = stack != NULL && rss_at_scan != 0 && !has_released && ++scans % 16 != 0;
    has_released = false;
    highest_scanned = rss > highest_scanned ? rss : highest_scanned;
    LedgerScan wanted = {stack != NULL, only_grew ? (int64_t)(rss - rss_at_scan) : 0};
    rss_at_scan = ledger_scan(wanted) ? rss : 0;
    pay(&for_scans, began);
}

static void look_at_ledger(void)
{
    int saved_errno = errno;
    last_look = system_coarse_time();
    uint64_t rss = system_rss();
    /* A kill comes at a new high, so those are scanned whatever the budget says. */
    bool is_new_high = rss > highest_scanned + highest_scanned / 10;
    if ((is_new_high || can_afford(&for_scans)) && distance(rss, rss_at_scan) >= MIB)
        countdown_with_stack(scan, NULL);
    errno = saved_errno;
}

static void look_if_due(void)
{
    if (ledger_has_ranges && system_coarse_time() != last_look)
        look_at_ledger();
}

static void note_call(const StackCopy *stack, void *unused)
{
    set_last_call(stack);
    has_called_since_scan = true;
}

static void begin_call(const StackCopy *stack, void *unused)
{
    note_call(stack, NULL);
    recorders_flag(RECORDING_IN_CALL);
}

void residency_call_begins(void)
{
    look_if_due();
    calls_under_way += call_began == 0;
    call_began = system_time();
    countdown_with_stack(begin_call, NULL);
}

/* A call that made the library's first reservation ends here without having begun. */
void residency_call_ends(void)
{
    if (call_began == 0 || system_time() - call_began > SHORT_CALL)
        look_at_ledger();
    else
        look_if_due();
    bool was_last = call_began == 0 ? calls_under_way == 0 : --calls_under_way == 0;
    call_began = 0;
    if (!was_last || lane.locked)
        return;
    countdown_lock();
    FOR_EACH_RECORDER(recorder) {
        recorder->store.header->flags &= ~(uint64_t)RECORDING_IN_CALL;
        recorder_save_soon(recorder);
    }
    countdown_unlock();
}

bool residency_note_mapping(void *start, size_t size, bool only_reserves, Library *caller)
{
    bool is_python =
        caller == NULL || caller->role == LIBRARY_INTERPRETER || caller->role == LIBRARY_RUNTIME;
    bool is_arena = caller && caller->role == LIBRARY_OTHER &&
                    (caller->manages_memory || size >= LARGE_MAPPING);
    if (!only_reserves && !is_arena)
        return false;
    if (only_reserves && !is_python && !lane.locked) {
        countdown_lock();
        reading_note_reservation((uintptr_t)start, size);
        countdown_unlock();
    }
    /* Under a suspended lane, this is an allocator whose blocks we count. */
    if (is_python || caller->is_counted_by_blocks || lane.left > SUSPENDED / 2 || lane.locked ||
        users == 0)
        return true;
    look_if_due();
    countdown_lock();
    ledger_add_range((uintptr_t)start, size, caller);
    countdown_unlock();
    if (calls_under_way == 0)
        countdown_with_stack(thread_is_attached() ? note_call : begin_call, NULL);
    return true;
}

bool residency_note_unmapping(void *start, size_t size)
{
    if (!(ledger_has_ranges || reading_knows_reservations) || lane.locked)
        return false;
    look_if_due();
    countdown_lock();
    reading_note_unmapping((uintptr_t)start, size);
    has_released = true;
    bool found = ledger_remove_range((uintptr_t)start, size);
    countdown_unlock();
    return found;
}

void residency_before_release(void)
{
    look_if_due();
    has_released = true;
}

static uint64_t live_bytes(void)
{
    uint64_t live = 0;
    countdown_lock();
    FOR_EACH_RECORDER(recorder)
        live += recorder->store.header->live;
    countdown_unlock();
    return live;
}

/* A forked child that writes to its parent's pages gains no RSS, only page faults. */
static bool has_moved_by(uint64_t rss, uint64_t amount)
{
    return distance(rss, then.rss) >= amount || distance(live_bytes(), then.live) >= amount ||
           (is_forked_child && system_faulted_bytes() - then.faults >= amount);
}

static void take_reading(Thoroughness thoroughness)
{
    int saved_errno = errno;
    int64_t left = countdown_suspend();
    uint64_t began = system_thread_time();
    uint64_t private = reading_take(thoroughness);
    then = (__typeof__(then)){system_rss(), live_bytes(), system_faulted_bytes(),
                              thoroughness == READ_EXACTLY};
    countdown_lock();
    FOR_EACH_RECORDER(recorder) {
        recorder->private_bytes = private;
        recorder_keep_up(recorder);
    }
    countdown_unlock();
    pay(&for_readings, began);
    lane.left = left;
    errno = saved_errno;
}

static void check_reading(void)
{
    uint64_t rss = system_rss(), tenth = then.rss / 10;
    countdown_lock();
    FOR_EACH_RECORDER(recorder)
        history_note_rss(recorder->store.header, rss);
    countdown_unlock();
    if (takes_readings && can_afford(&for_readings) &&
        has_moved_by(rss, tenth > LEAST_MOVE ? tenth : LEAST_MOVE))
        take_reading(READ_QUICKLY);
}

/* A huge block is filled after it is allocated, and the program may then allocate very little. So
 * the next few blocks all cross a deadline. */
static int64_t next_step(Observer *observer)
{
    return short_steps > 0 && short_steps-- ? 0 : SUSPENDED;
}

static void advance(Observer *observer, uint64_t bytes, const Crossing *crossing)
{
    if (crossing == NULL)
        return;
    uint64_t now = system_coarse_time();
    if (ledger_has_ranges && crossing->memory != MEMORY_MAPPING) {
        ledger_yield_to_block(crossing->address);
        if (now != last_look)
            countdown_afterwards(look_if_due);
    }
    bool is_huge = crossing->size >= LEAST_MOVE;
    if (is_huge && takes_readings) {
        short_steps = 8;
        if (thread_is_attached())
            countdown_settle_shared();
    } else if ((now >= next_reading_check || short_steps > 0) && !lane.forking) {
        next_reading_check = now + BETWEEN_READING_CHECKS;
        countdown_afterwards(check_reading);
    }
}

static void forked(Observer *observer, Fork fork)
{
    ledger_forked(fork.is_intact);
    reading_forked(fork.is_intact);
    is_forked_child = true;
    calls_under_way = 0;
    call_began = then.live = then.faults = 0;
    then.rss = system_rss();
    for_scans.paid_until = for_readings.paid_until = 0;
}

static Observer observer = {.next_step = next_step, .advance = advance, .forked = forked};

void residency_watch_begin(Recorder *recorder)
{
    if (users == 0)
        allocators_begin();
    bool sees_native = recorder->settings.flags & RECORDING_NATIVE;
    if (sees_native && (libraries_manage_memory() || !allocator_was_pymalloc()))
        recorder->reserved_at_start = reading_find_reservations();
    countdown_lock();
    if (users++ == 0) {
        countdown_add(&observer);
        then.rss = rss_at_scan = highest_scanned = system_rss();
        for_scans.paid_until = 0;
    }
    /* What has grown so far belongs to the recorders that were there. */
    if (ledger_has_ranges)
        scan(NULL, NULL);
    countdown_unlock();
}

void residency_note_file(void)
{
    takes_readings = true;
}

void residency_watch_end(void)
{
    countdown_lock();
    if (--users == 0) {
        countdown_remove(&observer);
        ledger_clear();
        takes_readings = false;
    }
    countdown_unlock();
}

void residency_measure_ledger(bool is_last)
{
    /* Each brief scan lets go of the lock, and of the processor. */
    for (int scans = 0; ledger_has_ranges && scans < MOST_BRIEF_SCANS; scans++) {
        countdown_lock();
        bool is_whole = ledger_scan((LedgerScan){.is_brief = !is_last});
        countdown_unlock();
        if (is_whole)
            break;
        system_nap(1000);
    }
}

void residency_measure(bool is_last)
{
    residency_measure_ledger(is_last);
    bool has_none = false;
    countdown_lock();
    FOR_EACH_RECORDER(recorder)
        has_none |= recorder->store.header->sections[SECTION_RSS].count == 0;
    countdown_unlock();
    if (users > 0 && (has_none || has_moved_by(system_rss(), MIB) || (is_last && !then.is_exact)))
        take_reading(is_last ? READ_EXACTLY : READ_QUICKLY);
}
