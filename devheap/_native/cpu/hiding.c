#include "cpu/hiding.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cpu/ticker.h"
#include "platform/imports.h"
#include "platform/ticks.h"

static int hook_sigtimedwait(const sigset_t *signals, siginfo_t *information, const struct timespec *timeout)
{
    siginfo_t own;
    siginfo_t *got = information ? information : &own;
    /* A thread's timer stands still while it waits, so ours can only come at once. */
    for (;;) {
        int number = sigtimedwait(signals, got, timeout);
        if (number < 0 || !ticker_skip(got))
            return number;
    }
}

static int hook_sigwaitinfo(const sigset_t *signals, siginfo_t *information)
{
    siginfo_t own;
    siginfo_t *got = information ? information : &own;
    for (;;) {
        int number = sigwaitinfo(signals, got);
        if (number < 0 || !ticker_skip(got))
            return number;
    }
}

static int hook_sigwait(const sigset_t *signals, int *number)
{
    if (ticker_signal() == 0)
        return sigwait(signals, number);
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
    return result;
}

/* A descriptor cannot tell one sender from another. */
static int hook_signalfd(int descriptor, const sigset_t *signals, int flags)
{
    sigset_t others = *signals;
    if (ticker_signal() != 0)
        sigdelset(&others, ticker_signal());
    return signalfd(descriptor, &others, flags);
}

static int hook_sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    if (action != NULL && number != 0 && number == ticker_signal())
        ticker_fall_silent();
    return sigaction(number, action, before);
}

static Import imports[] = {
    {"sigtimedwait", hook_sigtimedwait, 0, NULL}, {"sigwaitinfo", hook_sigwaitinfo, 0, NULL},
    {"sigwait", hook_sigwait, 0, NULL},           {"sigpending", hook_sigpending, 0, NULL},
    {"signalfd", hook_signalfd, 0, NULL},         {"sigaction", hook_sigaction, 0, NULL},
};

void hiding_install(void)
{
    static ImportGroup group = {.imports = imports, .count = sizeof imports / sizeof *imports};
    static atomic_bool is_installed;
    if (!atomic_exchange(&is_installed, true))
        imports_redirect(&group);
    imports_catch_up(NULL);
}
