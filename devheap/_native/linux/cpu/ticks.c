/* A timer on the whole process would signal sleeping threads before Linux 6.4, and would make
 * `time.process_time` coarse. A thread's own fires as that thread returns from the kernel. */
#include "linux/cpu/ticks.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum { BILLION = 1000000000 };

static char our_mark;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    if (clock_gettime(clock, &time) != 0)
        return 0;
    return (uint64_t)time.tv_sec * BILLION + (uint64_t)time.tv_nsec;
}

/* What pthread_getcpuclockid gives, which would crash on a thread that has ended. */
static clockid_t clock_of(int thread)
{
    return (clockid_t)(~(unsigned)thread << 3 | 6);
}

uint64_t ticks_process_time(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t ticks_thread_time(int thread)
{
    return read_clock(clock_of(thread));
}

int ticks_this_thread(void)
{
    return (int)syscall(SYS_gettid);
}

uint64_t ticks_wait_count(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? (uint64_t)usage.ru_nvcsw : 0;
}

bool ticks_signal_has(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_sigaction == handler;
}

/* SIGURG first: few programs want it, and it kills none that resets all its handlers. */
int ticks_take_signal(void (*handler)(int, siginfo_t *, void *))
{
    for (int number = SIGURG; number == SIGURG || number >= SIGRTMIN;
         number = number == SIGURG ? SIGRTMAX - 2 : number - 1) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0 ||
            (action.sa_handler != SIG_DFL && action.sa_sigaction != handler))
            continue;
        action = (struct sigaction){.sa_sigaction = handler,
                                    .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
        sigfillset(&action.sa_mask);
        if (sigaction(number, &action, NULL) == 0)
            return number;
    }
    return 0;
}

int ticks_new_timer(int thread, int signal_number)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number};
    event.sigev_value.sival_ptr = &our_mark;
    event.sigev_notify_thread_id = thread;
    int timer;
    return syscall(SYS_timer_create, clock_of(thread), &event, &timer) == 0 ? timer : -1;
}

bool ticks_set_timer(int timer, uint64_t delay)
{
    struct itimerspec once = {.it_value = {(time_t)(delay / BILLION), (long)(delay % BILLION)}};
    return syscall(SYS_timer_settime, timer, 0, &once, NULL) == 0;
}

void ticks_free_timer(int timer)
{
    syscall(SYS_timer_delete, timer);
}

int ticks_sender(const siginfo_t *information)
{
    bool is_ours = information->si_code == SI_TIMER && information->si_ptr == &our_mark;
    return is_ours ? information->si_timerid : -1;
}
