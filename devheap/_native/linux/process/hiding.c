#include "linux/process/hiding.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/cpu/ticker.h"
#include "linux/cpu/ticks.h"
#include "linux/loader/imports.h"
#include "linux/system.h"

static int reserved;
static void (*give_up_reserved)(int);
static THREAD_LOCAL volatile bool was_woken_by_us;

void hiding_reserve(int number, void (*give_up)(int))
{
    give_up_reserved = give_up;
    reserved = number;
}

static sigset_t without_reserved(const sigset_t *signals)
{
    sigset_t others = *signals;
    if (reserved != 0)
        sigdelset(&others, reserved);
    return others;
}

/* Only the first handler to interrupt `hook_sigsuspend` returns to a mask that blocks its own
 * signal. No other can then run before the hook waits again. */
void hiding_note_handler(int number, const ucontext_t *context)
{
    was_woken_by_us = sigismember(&context->uc_sigmask, number);
}

static int hook_sigsuspend(const sigset_t *mask)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result;
    do {
        was_woken_by_us = false;
        result = sigsuspend(mask ? mask : &before);
    } while (was_woken_by_us);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

static int hook_pause(void)
{
    return hook_sigsuspend(NULL);
}

/* A thread's timer stands still while it waits, so a tick can only come at once. */
static int hook_sigtimedwait(const sigset_t *signals, siginfo_t *information,
                             const struct timespec *timeout)
{
    sigset_t others = without_reserved(signals);
    siginfo_t own;
    siginfo_t *got = information ? information : &own;
    for (;;) {
        int number = sigtimedwait(&others, got, timeout);
        if (number < 0 || !ticker_skip(got))
            return number;
    }
}

static int hook_sigwaitinfo(const sigset_t *signals, siginfo_t *information)
{
    sigset_t others = without_reserved(signals);
    siginfo_t own;
    siginfo_t *got = information ? information : &own;
    for (;;) {
        int number = sigwaitinfo(&others, got);
        if (number < 0 || !ticker_skip(got))
            return number;
    }
}

static int hook_sigwait(const sigset_t *signals, int *number)
{
    sigset_t others = without_reserved(signals);
    if (ticker_signal() == 0)
        return sigwait(&others, number);
    int got;
    while ((got = hook_sigwaitinfo(signals, NULL)) < 0 && errno == EINTR)
        continue;
    if (got > 0)
        *number = got;
    return got > 0 ? 0 : errno;
}

/* Takes a tick that is waiting for this thread. False if it was the program's, and is back. */
static bool drop_pending_tick(int number)
{
    sigset_t only;
    siginfo_t got;
    sigemptyset(&only);
    sigaddset(&only, number);
    if (sigtimedwait(&only, &got, &(struct timespec){0}) < 0 || ticker_skip(&got))
        return true;
    syscall(SYS_rt_tgsigqueueinfo, getpid(), ticks_this_thread(), number, &got);
    return false;
}

static int hook_sigpending(sigset_t *signals)
{
    int result = sigpending(signals), number = ticker_signal();
    if (result == 0 && number != 0 && sigismember(signals, number) && drop_pending_tick(number))
        sigdelset(signals, number);
    if (result == 0)
        *signals = without_reserved(signals);
    return result;
}

/* A descriptor cannot tell one sender from another. */
static int hook_signalfd(int descriptor, const sigset_t *signals, int flags)
{
    sigset_t others = without_reserved(signals);
    if (ticker_signal() != 0)
        sigdelset(&others, ticker_signal());
    return signalfd(descriptor, &others, flags);
}

static void give_way(int number)
{
    if (number != 0 && number == ticker_signal())
        ticker_fall_silent();
    if (number != 0 && number == reserved)
        give_up_reserved(number);
}

static int hook_sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    if (action != NULL)
        give_way(number);
    return sigaction(number, action, before);
}

static sighandler_t hook_signal(int number, sighandler_t handler)
{
    give_way(number);
    return signal(number, handler);
}

/* An import's real function is learnt from our own call to it. */
__attribute__((used)) static int call_pause(void)
{
    return pause();
}

static Import imports[] = {
    {"sigtimedwait", hook_sigtimedwait, 0, NULL},
    {"sigwaitinfo", hook_sigwaitinfo, 0, NULL},
    {"sigwait", hook_sigwait, 0, NULL},
    {"sigpending", hook_sigpending, 0, NULL},
    {"signalfd", hook_signalfd, 0, NULL},
    {"sigaction", hook_sigaction, 0, NULL},
    {"sigsuspend", hook_sigsuspend, 0, NULL},
    {"pause", hook_pause, 0, NULL},
    {"signal", hook_signal, 0, NULL},
};

void hiding_install(void)
{
    static ImportGroup group = {.imports = imports, .count = sizeof imports / sizeof *imports};
    static atomic_bool is_installed;
    if (!atomic_exchange(&is_installed, true))
        imports_redirect(&group);
    imports_catch_up(NULL);
}
