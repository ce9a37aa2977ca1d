#include "linux/stacks/waiters.h"

#include <stdatomic.h>

#include "linux/system.h"

enum { MOST_WAITERS = 1024 };
/* Each reader adds one to WAITING, and the waiter cannot leave until it has gone. */
enum { EMPTY, FILLING, WAITING };

static Waiter waiters[MOST_WAITERS];
static atomic_int highest_used;
static atomic_bool is_listing;
static pthread_key_t thread_end;

/* This thread's call, which stays here while the thread is back in Python for a moment. */
static THREAD_LOCAL struct {
    Library *library;
    StackTop top;
    Waiter *listed;
    bool has_destructor;
} own;

static bool change_state(Waiter *waiter, unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&waiter->state, &from, to);
}

static void empty(Waiter *waiter)
{
    while (!change_state(waiter, WAITING, EMPTY) && waiter->state > WAITING)
        system_nap(20);
}

void waiter_interrupt(void)
{
    if (own.listed != NULL && own.listed->thread == system_thread())
        empty(own.listed);
    own.listed = NULL;
}

static void list_own_call(void)
{
    for (int at = 0; is_listing && at < MOST_WAITERS; at++) {
        Waiter *waiter = &waiters[at];
        if (waiter->state != EMPTY || !change_state(waiter, EMPTY, FILLING))
            continue;
        waiter->thread = system_thread();
        waiter->library = own.library;
        waiter->top = own.top;
        for (int highest = highest_used; highest < at;)
            atomic_compare_exchange_weak(&highest_used, &highest, at);
        atomic_store_explicit(&waiter->state, WAITING, memory_order_release);
        own.listed = waiter;
        break;
    }
}

void waiter_begin(Library *library)
{
    waiter_interrupt();
    own.top = stack_top();
    own.library = own.top.frame && is_listing ? library : NULL;
    if (own.library == NULL)
        return;
    if (!own.has_destructor)
        own.has_destructor = pthread_setspecific(thread_end, &own) == 0;
    list_own_call();
}

void waiter_end(void)
{
    waiter_interrupt();
    own.library = NULL;
}

void waiter_resume(void)
{
    if (own.library != NULL && own.listed == NULL && !thread_is_attached() &&
        stack_is_own_top(own.top))
        list_own_call();
}

Waiter *waiter_borrow(const Library *library)
{
    Waiter *found = NULL;
    for (Waiter *waiter = waiters; waiter <= waiters + highest_used; waiter++) {
        if (waiter->state < WAITING || !library_may_call(waiter->library, library))
            continue;
        if (found != NULL)
            return NULL;
        found = waiter;
    }
    unsigned state = found ? found->state : EMPTY;
    while (state >= WAITING && !atomic_compare_exchange_weak(&found->state, &state, state + 1))
        continue;
    if (state < WAITING)
        return NULL;
    /* Another thread may have taken the place since we chose it. */
    if (library_may_call(found->library, library))
        return found;
    waiter_give_back(found);
    return NULL;
}

void waiter_give_back(Waiter *waiter)
{
    waiter->state--;
}

static void end_with_thread(void *unused)
{
    waiter_end();
}

void waiters_reset(bool is_on)
{
    static bool has_key;
    has_key = has_key || pthread_key_create(&thread_end, end_with_thread) == 0;
    is_listing = false;
    for (int at = 0; at <= highest_used; at++)
        empty(&waiters[at]);
    is_listing = is_on && has_key;
}

void waiters_reset_after_fork(void)
{
    for (int at = 0; at <= highest_used; at++)
        waiters[at].state = EMPTY;
    own.listed = NULL;
}
