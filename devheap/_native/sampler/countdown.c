#include "sampler/countdown.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "cpython/stack.h"
#include "system/system.h"

/* A lane that we cannot reach learns of a new observer after this many bytes at most. */
#define LONGEST_SPAN (256 * 1024)

enum { UNLISTED, LISTED, THREAD_ENDED };
enum { MOST_TASKS = 4 };

THREAD_LOCAL Lane lane;
Lane shared_lane;

static atomic_bool held;
static atomic_uint fork_count;
static Observer *observers;
static Lane *python_lanes;
static void (*afterwards[MOST_TASKS])(void);
static int task_count;
static int own_pid;
/* Where the system can: a byte that any fork clears in the child. */
static volatile bool always_set = true, *is_same_process = &always_set;
static void (*before_unlock)(void);

/* The lock is not held across fork: another library's fork handler may wait for a thread that
 * is waiting for us. The child starts its tables afresh instead. */
static void become_child(void)
{
    Fork fork = {.is_intact = !atomic_exchange(&held, true), .is_bare = !lane.forking};
    lane.forking = false;
    *is_same_process = true;
    own_pid = system_pid();
    lane.locked = true;
    lane.next = NULL;
    python_lanes = lane.listing == LISTED ? &lane : NULL;
    task_count = 0;
    before_unlock = NULL;
    stack_copies_reset_after_fork();
    for (Observer *observer = observers; observer; observer = observer->next)
        observer->forked(observer, fork);
    countdown_settle();
    countdown_unlock();
}

static void before_fork(void)
{
    lane.forking = true;
    atomic_fetch_add(&fork_count, 1);
    system_note_fork();
}

unsigned countdown_fork_count(void)
{
    return atomic_load(&fork_count);
}

static void after_fork_in_parent(void)
{
    lane.forking = false;
}

/* The pid cannot tell: in a new namespace, a child may have its parent's. */
static void after_fork_in_child(void)
{
    if (lane.forking)
        become_child();
}

/* Other libraries' fork handlers may allocate in the child before ours has run, and `_Fork` and
 * `clone` run none. */
static inline void notice_fork(void)
{
    if (UNLIKELY(!*is_same_process || (lane.forking && own_pid != system_pid())))
        become_child();
}

void countdown_keep_in_copy(void)
{
    *is_same_process = true;
}

void countdown_take_back(void)
{
    for (unsigned tries = 0; atomic_exchange_explicit(&held, true, memory_order_acquire);) {
        while (atomic_load_explicit(&held, memory_order_relaxed)) {
            if (++tries > 4096)
                system_nap(tries < 4200 ? 20 : 1000);
        }
    }
}

void countdown_lock(void)
{
    notice_fork();
    lane.locked = true;
    countdown_take_back();
}

void countdown_let_go(void)
{
    atomic_store_explicit(&held, false, memory_order_release);
}

void countdown_before_unlock(void (*task)(void))
{
    before_unlock = task;
}

void countdown_unlock(void)
{
    if (UNLIKELY(before_unlock != NULL)) {
        void (*task)(void) = before_unlock;
        before_unlock = NULL;
        task();
    }
    countdown_let_go();
    atomic_signal_fence(memory_order_seq_cst);
    lane.locked = false;
    int deferred = lane.deferred_signal;
    if (UNLIKELY(deferred)) {
        lane.deferred_signal = 0;
        raise(deferred);
    }
}

void countdown_with_stack(void (*work)(const StackCopy *, void *), void *context)
{
    if (lane.locked)
        return;
    Errors errors = system_save_errors();
    notice_fork();
    StackCopy *stack = stack_copy_take();
    countdown_lock();
    if (stack != NULL)
        work(stack, context);
    stack_copy_return(stack);
    countdown_unlock();
    system_restore_errors(errors);
}

static void report(const Lane *from, int64_t left, const Crossing *crossing)
{
    /* Negative only where a thread without the GIL raced with `settle`. */
    uint64_t bytes = from->span > left ? (uint64_t)(from->span - left) : 0;
    for (Observer *observer = observers; observer; observer = observer->next)
        observer->advance(observer, bytes + (crossing ? crossing->size : 0), crossing);
}

static void settle(Lane *which)
{
    int64_t left = __atomic_load_n(&which->left, __ATOMIC_RELAXED);
    if (left > SUSPENDED / 2)
        return;
    report(which, left, NULL);
    which->span = 0;
    which->winner = 0;
    __atomic_store_n(&which->left, 0, __ATOMIC_RELAXED);
}

void countdown_settle_shared(void)
{
    settle(&shared_lane);
}

void countdown_settle(void)
{
    settle(&shared_lane);
    settle(&lane);
    for (Lane *other = python_lanes; other; other = other->next)
        settle(other);
}

static void unlist_lane(void *unused)
{
    countdown_lock();
    settle(&lane);
    for (Lane **link = &python_lanes; *link; link = &(*link)->next) {
        if (*link == &lane) {
            *link = lane.next;
            break;
        }
    }
    lane.listing = THREAD_ENDED;
    countdown_unlock();
}

/* Only a thread that is running Python is sure to have its destructors still ahead of it. */
static void list_lane(void)
{
    if (!thread_is_attached() || !system_watch_this_thread())
        return;
    countdown_lock();
    lane.listing = LISTED;
    lane.next = python_lanes;
    python_lanes = &lane;
    countdown_unlock();
}

static int64_t next_span(Lane *which)
{
    which->span = LONGEST_SPAN;
    which->winner = 0;
    for (Observer *observer = observers; observer; observer = observer->next) {
        int64_t step = observer->next_step(observer);
        if (step < which->span) {
            which->span = step;
            which->winner = observer->id;
        }
    }
    return which->span;
}

/* Returns the lane's next span. */
static int64_t cross(Lane *which, int64_t left, Crossing crossing)
{
    Errors errors = system_save_errors();
    if (UNLIKELY(lane.listing == UNLISTED))
        list_lane();
    notice_fork();
    crossing.stack = crossing.address ? stack_copy_take() : NULL;
    countdown_lock();
    /* A mapping comes here even if it fits, because every one is recorded. */
    if (crossing.size > (uint64_t)left) {
        crossing.overshoot = crossing.size - (size_t)left;
        crossing.winner = which->winner;
    }
    if (crossing.address)
        report(which, left, &crossing);
    left = next_span(which);
    void (*tasks[MOST_TASKS])(void);
    int count = task_count;
    if (UNLIKELY(count > 0))
        memcpy(tasks, afterwards, sizeof tasks);
    task_count = 0;
    stack_copy_return(crossing.stack);
    countdown_unlock();
    for (int i = 0; i < count; i++)
        tasks[i]();
    system_restore_errors(errors);
    return left;
}

static bool is_counting(int64_t left)
{
    return left <= SUSPENDED / 2 && !lane.pauses && !lane.locked;
}

void countdown_cross(int64_t left, void *block, size_t size, MemoryKind memory)
{
    if (LIKELY(block != NULL && is_counting(left)))
        left = cross(&lane, left, (Crossing){(uintptr_t)block, size, .memory = memory});
    lane.left = lane.pauses ? SUSPENDED : left;
}

bool countdown_may_cross_shared(void)
{
    if (is_counting(lane.left))
        return true;
    if (!lane.locked)
        shared_lane.left = cross(&shared_lane, shared_lane.left, (Crossing){0});
    return false;
}

void countdown_cross_shared(int64_t own_left, void *block, size_t size)
{
    Crossing crossing = {(uintptr_t)block, size, .memory = MEMORY_PYTHON};
    shared_lane.left = cross(&shared_lane, shared_lane.left, crossing);
    lane.left = own_left;
}

void countdown_afterwards(void (*task)(void))
{
    for (int i = 0; i < task_count; i++) {
        if (afterwards[i] == task)
            return;
    }
    if (task_count < MOST_TASKS)
        afterwards[task_count++] = task;
}

void countdown_add(Observer *observer)
{
    static uint32_t last_id;
    countdown_settle();
    observer->id = ++last_id;
    observer->next = observers;
    atomic_thread_fence(memory_order_release); /* A fork may copy the list at any moment. */
    observers = observer;
}

void countdown_remove(Observer *observer)
{
    countdown_settle();
    for (Observer **link = &observers; *link; link = &(*link)->next) {
        if (*link == observer) {
            *link = observer->next;
            break;
        }
    }
}

void countdown_pause(void)
{
    countdown_lock();
    settle(&lane);
    lane.pauses++;
    lane.left = SUSPENDED;
    countdown_unlock();
}

void countdown_unpause(void)
{
    if (lane.pauses > 0 && --lane.pauses == 0)
        lane.left = lane.span = 0;
}

int countdown_init(void)
{
    if (own_pid != 0)
        return 0;
    own_pid = system_pid();
    bool *cleared_by_fork = system_page_cleared_by_fork();
    if (cleared_by_fork != NULL) {
        *cleared_by_fork = true;
        is_same_process = cleared_by_fork;
    }
    errno = ENOMEM;
    bool is_watching = system_watch_thread_ends(unlist_lane) &&
                       system_watch_forks(before_fork, after_fork_in_parent, after_fork_in_child);
    return is_watching ? 0 : -1;
}
