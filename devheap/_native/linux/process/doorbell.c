#include "linux/process/doorbell.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/process/hiding.h"
#include "linux/process/interruption.h"
#include "linux/process/own_threads.h"
#include "sampler/countdown.h"

static void (*_Atomic answer_request)(void);
/* Its address is never given up, since a handler may be about to use it. */
static void *sign = MAP_FAILED;
/* Pids rather than flags, so that a forked child starts afresh. */
static atomic_int answering_pid, sign_pid;

static void answer_and_end(void *unused)
{
    void (*answer)(void) = answer_request;
    if (answer != NULL)
        answer();
    answering_pid = 0;
}

static void acknowledge(void)
{
    static const int PERMISSIONS[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
    static atomic_uint rings;
    if (sign != MAP_FAILED)
        mprotect(sign, 1, PERMISSIONS[++rings % 3]);
}

/* Where it is not safe to start a thread, this does nothing, and the sender tries again. */
static void on_ring(int number, siginfo_t *information, void *context)
{
    int saved_errno = errno, pid = getpid();
    hiding_note_handler(number, context);
    if (answer_request != NULL && !lane.locked && !lane.forking &&
        interruption_is_outside_libc(context) && atomic_exchange(&answering_pid, pid) != pid) {
        int64_t left = countdown_suspend();
        if (!own_thread_start(answer_and_end, NULL))
            answering_pid = 0;
        lane.left = left;
    }
    acknowledge();
    errno = saved_errno;
}

static void put_up_sign(int signal_number)
{
    char name[] = "devheap-doorbell-00";
    name[sizeof name - 3] += (char)(signal_number / 10);
    name[sizeof name - 2] += (char)(signal_number % 10);
    int file = (int)syscall(SYS_memfd_create, name, 1 /* MFD_CLOEXEC */);
    if (file < 0)
        return;
    bool is_new = sign == MAP_FAILED;
    int flags = MAP_PRIVATE | (is_new ? 0 : MAP_FIXED);
    sign = mmap(is_new ? NULL : sign, 1, PROT_NONE, flags, file, 0);
    close(file);
}

/* Programs take real-time signals from either end of the range. Returns 0 if none is free. */
static int take_free_signal(int other_than)
{
    struct sigaction ours = {.sa_sigaction = on_ring, .sa_flags = SA_SIGINFO | SA_RESTART}, now;
    sigfillset(&ours.sa_mask);
    for (int number = SIGRTMAX - 11; number > SIGRTMIN + 8; number--) {
        if (number != other_than && sigaction(number, NULL, &now) == 0 &&
            now.sa_handler == SIG_DFL && sigaction(number, &ours, NULL) == 0)
            return number;
    }
    return 0;
}

/* A child of vfork resets its handlers too, but shares its parent's sign. */
static void give_up_signal(int number)
{
    if (sign_pid != getpid())
        return;
    int next = answer_request ? take_free_signal(number) : 0;
    hiding_reserve(next, give_up_signal);
    if (answer_request != NULL)
        put_up_sign(next);
}

static void note_pid(void)
{
    sign_pid = getpid();
}

void doorbell_install(void (*answer)(void))
{
    interruption_set_up();
    note_pid();
    pthread_atfork(NULL, NULL, note_pid);
    answer_request = answer;
    give_up_signal(0);
}

/* The handler stays, since a signal may be on its way. */
void doorbell_remove(void)
{
    answer_request = NULL;
    if (sign != MAP_FAILED) /* Readable, or it would look like a stack's guard. */
        mmap(sign, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}
