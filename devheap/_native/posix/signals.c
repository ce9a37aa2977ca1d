/* The signals that our writes could draw, and those that end the process. */
#include "posix/posix.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/launch.h"

static bool (*may_finish_now)(int);
static void (*finish_now)(void);
static struct stat streams[STDERR_FILENO + 1];

void launch_remember_streams(void)
{
    fstat(STDOUT_FILENO, &streams[STDOUT_FILENO]);
    fstat(STDERR_FILENO, &streams[STDERR_FILENO]);
}

/* The program may also have pointed one of the two at the other. */
bool posix_stream_is_ours(int stream)
{
    struct stat now;
    if (fstat(stream, &now) != 0)
        return false;
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++) {
        if (now.st_ino == streams[i].st_ino && now.st_dev == streams[i].st_dev)
            return true;
    }
    return false;
}

static sigset_t signals_of_failed_writes(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    return signals;
}

typedef struct {
    sigset_t mask, pending;
} Signals;
_Static_assert(sizeof(Signals) <= sizeof(WriteGuard), "a guard holds them");

void launch_begin_writing(WriteGuard *guard, Blocking blocking)
{
    Signals before;
    sigset_t signals = signals_of_failed_writes();
    if (blocking == BLOCK_ALL_SIGNALS)
        sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, &before.mask);
    sigpending(&before.pending);
    memcpy(guard, &before, sizeof before);
}

void launch_end_writing(const WriteGuard *guard)
{
    Signals before;
    memcpy(&before, guard, sizeof before);
    sigset_t pending, one;
    sigpending(&pending);
    for (int number = SIGPIPE, taken; number; number = number == SIGPIPE ? SIGXFSZ : 0) {
        sigemptyset(&one);
        sigaddset(&one, number);
        if (sigismember(&pending, number) && !sigismember(&before.pending, number))
            sigwait(&one, &taken);
    }
    pthread_sigmask(SIG_SETMASK, &before.mask, NULL);
}

/* A pipe with any room takes PIPE_BUF bytes at once. */
void launch_say(const char *text)
{
    int saved_errno = errno, cancelling;
    WriteGuard guard;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    launch_begin_writing(&guard, BLOCK_WRITE_SIGNALS);
    struct pollfd stream = {STDERR_FILENO, POLLOUT, 0};
    if (posix_stream_is_ours(STDERR_FILENO) && poll(&stream, 1, 0) > 0)
        posix_write_all(STDERR_FILENO, text, strnlen(text, PIPE_BUF));
    launch_end_writing(&guard);
    pthread_setcancelstate(cancelling, NULL);
    errno = saved_errno;
}

static void finish_and_die(int number)
{
    if (!may_finish_now(number))
        return;
    /* A library's handler may have taken our place, and call us as the one before it. It would
     * not have called the default, so the process is not meant to die of this. */
    struct sigaction current;
    if (sigaction(number, NULL, &current) != 0 || current.sa_handler != finish_and_die)
        return;
    /* A forked child may be pid 1 of a new namespace, and would live on with the lock held. */
    WriteGuard guard;
    launch_begin_writing(&guard, BLOCK_WRITE_SIGNALS);
    if (getpid() != 1)
        finish_now();
    launch_end_writing(&guard);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(number); /* Delivered as this handler returns. */
}

/* Only where the signal would have killed the process. Pid 1 is not killed by it. */
static void finish_before_dying_of(int number)
{
    struct sigaction action;
    if (getpid() == 1 || sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
        return;
    action = (struct sigaction){.sa_handler = finish_and_die, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void launch_call_at_exit(void (*finish)(void))
{
    atexit(finish);
}

void launch_watch_signals(bool (*may_finish)(int), void (*finish)(void))
{
    may_finish_now = may_finish;
    finish_now = finish;
    finish_before_dying_of(SIGTERM);
    finish_before_dying_of(SIGHUP);
    finish_before_dying_of(SIGINT);
}
