#include "linux/process/alarm.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "linux/process/hiding.h"
#include "linux/system.h"

enum { SIGNALLED = 1, ENDING = 2 };
#define BILLION UINT64_C(1000000000)
#define BETWEEN_THREAD_COUNTS (BILLION / 5)

/* A futex, because a semaphore's timeout follows the date, which may jump. */
static atomic_uint events;

static void ring(unsigned event)
{
    int saved_errno = errno;
    events |= event;
    syscall(SYS_futex, &events, FUTEX_WAKE_PRIVATE, 1);
    errno = saved_errno;
}

void alarm_end(void)
{
    ring(ENDING);
}

/* Not a Python handler, which would wait for the main thread to run Python again. */
static void ring_on_signal(int number, siginfo_t *information, void *context)
{
    hiding_note_handler(number, context);
    ring(SIGNALLED);
}

void alarm_set_up(int signal_number)
{
    events = 0;
    struct sigaction action = {.sa_sigaction = ring_on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    if (signal_number != 0)
        sigaction(signal_number, &action, NULL);
}

AlarmCause alarm_wait(double seconds, bool may_be_left_alone)
{
    uint64_t deadline = seconds < 0 ? UINT64_MAX : system_time() + (uint64_t)(seconds * 1e9);
    for (uint64_t now;;) {
        if (atomic_fetch_and(&events, ~ENDING) & ENDING ||
            (may_be_left_alone && system_thread_count() == 1))
            return ALARM_END;
        if (atomic_fetch_and(&events, ~SIGNALLED) & SIGNALLED)
            return ALARM_SIGNAL;
        if ((now = system_time()) >= deadline)
            return ALARM_TIME;
        uint64_t wait = may_be_left_alone && deadline - now > BETWEEN_THREAD_COUNTS
                            ? BETWEEN_THREAD_COUNTS
                            : deadline - now;
        struct timespec timeout = {(time_t)(wait / BILLION), (long)(wait % BILLION)};
        syscall(SYS_futex, &events, FUTEX_WAIT_PRIVATE, 0, &timeout);
    }
}
