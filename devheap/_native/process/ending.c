#include "process/ending.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/launch.h"
#include "platform/pages.h"
#include "platform/system.h"

enum { MOST_ARGUMENTS = 16 };

static Recorder *recorder;
static char **command, **environment;
static Header *(*take_cpu_image)(void *, size_t *);
static void *cpu_source;
/* Pids rather than flags, so that a forked child starts afresh. */
static atomic_int finishing_pid, finished_pid;

static int run_finisher(const char *task, const char *path, Header *image, size_t size)
{
    char *arguments[MOST_ARGUMENTS + 3] = {0};
    int count = 0;
    for (; command[count] != NULL && count < MOST_ARGUMENTS; count++)
        arguments[count] = command[count];
    arguments[count] = (char *)task;
    arguments[count + 1] = (char *)path;
    int status = image ? launch_unseen(arguments, environment, image, size) : ENOMEM;
    pages_free(image, size);
    return status;
}

/* Returns with the lock held if `to_die`: other threads then stop at their next sample. */
static void finish(bool to_die)
{
    int pid = getpid();
    /* A child of vfork or of a bare clone has our memory but not a recording of its own. */
    if (recorder->pid != pid)
        return;
    if (atomic_exchange(&finishing_pid, pid) == pid) {
        while (atomic_load(&finished_pid) != pid)
            system_nap(10000);
        return;
    }
    size_t cpu_size = 0;
    Header *cpu_image = take_cpu_image ? take_cpu_image(cpu_source, &cpu_size) : NULL;
    countdown_lock();
    Backing *backing = &recorder->backing;
    const Header *header = recorder->store.header;
    bool is_recorded = header != NULL;
    if (is_recorded) {
        recorder_stop(recorder);
        if (backing->is_child && backing->stem[0] && !backing->path[0] && recorder_is_above_floor(recorder))
            backing_claim(backing, &recorder->store, false);
    }
    size_t size = 0;
    bool is_wanted = is_recorded && (!backing->is_child || backing->path[0]);
    Header *image = is_wanted ? recorder_image(recorder, &size) : NULL;
    if (!to_die)
        countdown_unlock();
    if (is_wanted)
        run_finisher(backing->is_child ? "child" : "main", backing->path, image, size);
    if (is_recorded && cpu_image != NULL)
        run_finisher("cpu", "", cpu_image, cpu_size);
    if (!to_die)
        atomic_store(&finished_pid, pid);
}

void ending_finish(void)
{
    if (recorder == NULL || lane.locked)
        return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    finish(false);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void finish_and_die(int number)
{
    if (lane.locked) {
        lane.deferred_signal = (uint8_t)number;
        return;
    }
    /* A library's handler may have taken our place, and call us as the one before it. It would
     * not have called the default, so the process is not meant to die of this. */
    struct sigaction current;
    if (sigaction(number, NULL, &current) != 0 || current.sa_handler != finish_and_die)
        return;
    /* A forked child may be pid 1 of a new namespace, and would live on with the lock held. */
    if (getpid() != 1)
        finish(true);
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

void ending_watch_signals(void)
{
    finish_before_dying_of(SIGTERM);
    finish_before_dying_of(SIGHUP);
    finish_before_dying_of(SIGINT);
}

void ending_arrange(Recorder *which, char **finisher, char **finisher_environment)
{
    recorder = which;
    command = finisher;
    environment = finisher_environment;
    launch_remember_streams();
    atexit(ending_finish);
    ending_watch_signals();
}

void ending_add_cpu_image(Header *(*take_image)(void *, size_t *), void *source)
{
    cpu_source = source;
    take_cpu_image = take_image;
}

int ending_dump(const char *path)
{
    size_t size = 0;
    countdown_lock();
    Header *image = recorder_image(recorder, &size);
    countdown_unlock();
    return run_finisher("dump", path, image, size);
}
