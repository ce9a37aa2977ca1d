/* Interrupts each Python thread after every so much of its own CPU time, and tells listeners.
 *
 * There is no thread of ours. A sample is taken in the signal handler, wherever the thread is, so
 * the GIL cannot bias it, and a thread that sleeps is never woken.
 */
#pragma once

#include <signal.h>

#include "cpython/interrupted.h"

enum { MOST_THREADS = 1 << 15, DEEPEST_STACK = 1024 };

typedef struct {
    uint32_t slot; /* Below MOST_THREADS. A later thread may have it again. */
    int thread;
    uint64_t time, cpu_time;
    uint64_t wait_count;
    bool is_paused; /* It is known to be doing devheap's work. */
    bool in_collector;
    InterruptedStack *stack;
} Tick;

/* Its functions run under the ticker's lock, perhaps in a signal handler. */
typedef struct Listener {
    uint64_t interval;
    /* The last two get no stack. `end` is told whether the thread itself is calling. */
    void (*tick)(struct Listener *, const Tick *);
    void (*begin)(struct Listener *, const Tick *);
    void (*end)(struct Listener *, const Tick *, bool is_caller);
    bool listening;
    bool was_forked;    /* It stopped because this is a child, and its tables may be torn. */
    bool lost_signal;   /* The program has put in a handler of its own. */
    bool missed_thread; /* The kernel refused a timer. */
    struct Listener *next;
} Listener;

/* These need the GIL, and not the lock. `ticker_add` sets errno if it fails. */
bool ticker_add(Listener *listener);
void ticker_remove(Listener *listener);

/* Blocks all signals too, so that no handler can wait for its own thread. */
void ticker_lock(void);
void ticker_unlock(void);
/* Brings `lost_signal` up to date. Needs the lock. */
void ticker_check_signal(void);

/* Has `task` called after each tick, in the handler and without the lock. */
void ticker_after_each(void (*task)(void));

/* For hiding.c; they need no lock. The signal is 0 while nothing listens. */
int ticker_signal(void);
/* If a signal that did not reach the handler was a tick, sets its timer again and returns true. */
bool ticker_skip(const siginfo_t *information);
/* Stops every timer, before the program puts in a handler of its own. */
void ticker_fall_silent(void);
