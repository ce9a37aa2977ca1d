#include "linux/cpu/ticker.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "cpython/threads.h"
#include "linux/cpu/ticks.h"
#include "linux/system.h"
#include "sampler/countdown.h"
#include "sampler/pages.h"

enum { NO_SLOT = MOST_THREADS, SPINS = 4096 };

typedef struct {
    int thread; /* 0 while the slot is free. */
    int timer;
    CollectionSighting sighting;
} ThreadSlot;

static atomic_bool held;
static sigset_t mask_before_lock;
static Listener *listeners;
static ThreadSlot slots[MOST_THREADS];
static uint32_t slots_used;
static InterruptedStack *stack;
static int signal_number;
static _Atomic uint64_t interval; /* The shortest of any listener, or 0. */
static void (*_Atomic after_each)(void);
static pthread_key_t thread_end;

/* Rises whenever all slots are given up, so that a thread knows to ask for one again. */
static atomic_uint era = 1;
static THREAD_LOCAL unsigned added_in_era;
static THREAD_LOCAL uint32_t likely_slot;

static bool try_lock(void)
{
    for (int spin = 0; spin < SPINS; spin++) {
        if (!atomic_load_explicit(&held, memory_order_relaxed) && !atomic_exchange(&held, true))
            return true;
    }
    return false;
}

void ticker_lock(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (!try_lock())
        system_nap(50);
    mask_before_lock = before;
}

void ticker_unlock(void)
{
    sigset_t before = mask_before_lock;
    atomic_store(&held, false);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static uint32_t slot_of(int thread)
{
    if (likely_slot < slots_used && slots[likely_slot].thread == thread)
        return likely_slot;
    for (uint32_t slot = 0; slot < slots_used; slot++) {
        if (slots[slot].thread == thread)
            return slot;
    }
    return NO_SLOT;
}

static Tick tick_of(uint32_t slot)
{
    int thread = slots[slot].thread;
    Tick tick = {.slot = slot, .thread = thread, .cpu_time = ticks_thread_time(thread)};
    tick.time = system_time();
    if (thread == ticks_this_thread()) {
        tick.wait_count = ticks_wait_count();
        tick.is_paused = lane.pauses > 0;
    }
    return tick;
}

static void sample_this_thread(void)
{
    uint32_t slot = slot_of(ticks_this_thread());
    if (slot == NO_SLOT)
        return;
    likely_slot = slot;
    Tick tick = tick_of(slot);
    interrupted_read(tick.stack = stack, DEEPEST_STACK);
    tick.in_collector = interrupted_in_collector(stack, &slots[slot].sighting);
    for (Listener *listener = listeners; listener; listener = listener->next)
        listener->tick(listener, &tick);
}

/* A timer fires once and is set again here, so it falls silent if the program takes the signal.
 * The time of a tick that finds the lock held goes to the next. */
static void on_signal(int number, siginfo_t *information, void *context)
{
    int saved_errno = errno, timer = ticks_sender(information);
    if (try_lock()) {
        sample_this_thread();
        atomic_store(&held, false);
    }
    void (*task)(void) = after_each;
    if (task != NULL)
        task();
    if (timer >= 0)
        ticks_set_timer(timer, interval);
    errno = saved_errno;
}

static void free_slot(uint32_t slot)
{
    ticks_free_timer(slots[slot].timer);
    slots[slot].thread = 0;
    while (slots_used > 0 && slots[slots_used - 1].thread == 0)
        slots_used--;
}

static void add_thread(int thread)
{
    uint32_t slot = slot_of(thread);
    if (slot != NO_SLOT) {
        if (ticks_set_timer(slots[slot].timer, interval))
            return;
        free_slot(slot); /* It belongs to an earlier thread with this id. */
    }
    slot = slot_of(0);
    slot = slot == NO_SLOT ? slots_used : slot;
    int timer = slot < MOST_THREADS ? ticks_new_timer(thread, signal_number) : -1;
    if (timer < 0) {
        for (Listener *listener = listeners; listener; listener = listener->next)
            listener->missed_thread |= ticks_thread_time(thread) != 0;
        return;
    }
    slots[slot] = (ThreadSlot){.thread = thread, .timer = timer};
    slots_used += slot == slots_used;
    Tick tick = tick_of(slot);
    for (Listener *listener = listeners; listener; listener = listener->next)
        listener->begin(listener, &tick);
    ticks_set_timer(timer, interval);
}

static void lock_and_add_thread(int thread)
{
    ticker_lock();
    ticker_check_signal();
    if (listeners != NULL && !listeners->lost_signal)
        add_thread(thread);
    ticker_unlock();
}

static void notice_thread(void)
{
    if (interval == 0 || added_in_era == era)
        return;
    int saved_errno = errno;
    added_in_era = era;
    pthread_setspecific(thread_end, slots);
    lock_and_add_thread(ticks_this_thread());
    errno = saved_errno;
}

static void on_thread_end(void *unused)
{
    ticker_lock();
    uint32_t slot = slot_of(ticks_this_thread());
    if (slot != NO_SLOT) {
        Tick tick = tick_of(slot);
        for (Listener *listener = listeners; listener; listener = listener->next)
            listener->end(listener, &tick, true);
        free_slot(slot);
    }
    added_in_era = 0;
    ticker_unlock();
}

/* A child has no timers, and none of the thread that may have held the lock. */
static void on_fork(void)
{
    for (Listener *listener = listeners; listener; listener = listener->next) {
        listener->listening = false;
        listener->was_forked = true;
    }
    listeners = NULL;
    slots_used = 0;
    interval = 0;
    era++;
    atomic_store(&held, false);
}

static bool prepare(void)
{
    if (stack != NULL)
        return true;
    if ((errno = pthread_key_create(&thread_end, on_thread_end)) != 0 ||
        (errno = pthread_atfork(NULL, NULL, on_fork)) != 0)
        return false;
    stack = pages_new(sizeof *stack + DEEPEST_STACK * sizeof(Site));
    return stack != NULL;
}

static void free_all_slots(void)
{
    while (slots_used > 0)
        free_slot(slots_used - 1);
    era++;
}

static void choose_interval(void)
{
    uint64_t shortest = 0;
    for (Listener *listener = listeners; listener; listener = listener->next)
        shortest = shortest && shortest < listener->interval ? shortest : listener->interval;
    interval = shortest;
}

void ticker_check_signal(void)
{
    if (listeners == NULL || ticks_signal_has(signal_number, on_signal))
        return;
    for (Listener *listener = listeners; listener; listener = listener->next)
        listener->lost_signal = true;
}

static bool take_signal(void)
{
    ticker_check_signal();
    if (signal_number != 0 && ticks_signal_has(signal_number, on_signal))
        return true;
    free_all_slots();
    signal_number = ticks_take_signal(on_signal);
    errno = EBUSY;
    return signal_number != 0;
}

bool ticker_add(Listener *listener)
{
    stack_watch_code();
    ticker_lock();
    bool is_ready = prepare() && take_signal();
    int error = errno;
    if (is_ready) {
        listener->listening = true;
        listener->next = listeners;
        atomic_thread_fence(memory_order_release); /* A fork may copy the list at any moment. */
        listeners = listener;
        choose_interval();
        for (uint32_t slot = 0; slot < slots_used; slot++) {
            if (slots[slot].thread != 0) {
                Tick tick = tick_of(slot);
                listener->begin(listener, &tick);
            }
        }
    }
    ticker_unlock();
    if (is_ready) {
        python_threads_watch(notice_thread);
        notice_thread();
        python_threads_visit(lock_and_add_thread);
    }
    errno = error;
    return is_ready;
}

void ticker_remove(Listener *listener)
{
    ticker_lock();
    if (listener->listening) {
        ticker_check_signal();
        for (uint32_t slot = 0; slot < slots_used; slot++) {
            if (slots[slot].thread != 0) {
                Tick tick = tick_of(slot);
                listener->end(listener, &tick, tick.thread == ticks_this_thread());
            }
        }
        Listener **link = &listeners;
        while (*link != listener)
            link = &(*link)->next;
        *link = listener->next;
        listener->listening = false;
        choose_interval();
        if (listeners == NULL)
            free_all_slots();
    }
    ticker_unlock();
}

void ticker_after_each(void (*task)(void))
{
    after_each = task;
}

int ticker_signal(void)
{
    return interval ? signal_number : 0;
}

bool ticker_skip(const siginfo_t *information)
{
    int timer = ticks_sender(information);
    if (timer >= 0)
        ticks_set_timer(timer, interval);
    return timer >= 0;
}

/* Without the lock, since a child of vfork may be the caller. Its timers are not the parent's. */
void ticker_fall_silent(void)
{
    int saved_errno = errno;
    for (uint32_t slot = 0; slot < slots_used; slot++) {
        if (slots[slot].thread != 0)
            ticks_set_timer(slots[slot].timer, 0);
    }
    errno = saved_errno;
}
