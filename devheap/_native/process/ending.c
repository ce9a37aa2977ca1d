#include "process/ending.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "process/causes.h"
#include "sampler/pages.h"
#include "system/launch.h"
#include "system/native.h"
#include "system/system.h"

enum { MOST_ARGUMENTS = 16 };
/* Starting the finisher would take a good part of a shorter child's time. */
#define SHORT_LIFE (2 * UINT64_C(1000000000))

static Recorder *recorder;
static int first_pid;
static unsigned first_user;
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
    int status = image ? launch_unseen(arguments, environment, image, size) : -ENOMEM;
    pages_free(image, size);
    return status;
}

static void say_why_not_finished(const Backing *backing, int error)
{
    static char text[2 * LONGEST_PATH + 512];
    snprintf(text, sizeof text, "devheap: cannot write the profile, for %s did not run: %s; %s%s\n",
             command[0], cause_of(error),
             backing->wants_file ? "`devheap convert` finishes the recording in " : "it is lost",
             backing->wants_file ? backing->path : "");
    launch_say(text);
}

/* The first process's finisher converts what such a child leaves, if it is still to come. */
static bool can_leave_to_first_process(const Header *image)
{
    return recorder->backing.is_child && image != NULL && image->duration < SHORT_LIFE &&
           first_pid > 0 && system_process_exists(first_pid);
}

static void deliver(Header *image, size_t size)
{
    Backing *backing = &recorder->backing;
    if (MAPPING_HOLDS_NAME)
        backing_close(backing);
    if (can_leave_to_first_process(image) && backing_leave_image(backing, image, size))
        return pages_free(image, size);
    bool has_complained = image != NULL && image->flags & RECORDING_COMPLAINED;
    int status = run_finisher(backing->is_child ? "child" : "main", backing->path, image, size);
    if (status < 0 && !backing->is_child && !has_complained)
        say_why_not_finished(backing, -status);
}

/* Returns with the lock held if `to_die`: other threads then stop at their next sample. */
static void finish(bool to_die, uint64_t extra_flags)
{
    int pid = system_pid();
    /* A child of vfork or of a bare clone has our memory but not a recording of its own. */
    if (recorder->pid != pid)
        return;
    if (atomic_exchange(&finishing_pid, pid) == pid) {
        while (atomic_load(&finished_pid) != pid)
            system_nap(10000);
        return;
    }
    size_t cpu_size = 0;
    if (recorder->running && !to_die)
        residency_measure_ledger(true);
    Header *cpu_image = take_cpu_image ? take_cpu_image(cpu_source, &cpu_size) : NULL;
    countdown_lock();
    Backing *backing = &recorder->backing;
    bool is_recorded = recorder->store.header != NULL;
    if (is_recorded) {
        recorder_stop(recorder);
        recorder->store.header->flags |= RECORDING_ENDED | extra_flags;
        /* The finisher must be able to replace the file. */
        recorder->store.needs_new_file |= system_user() != first_user;
        backing->wants_file |= backing->is_child && backing->stem[0] && !backing->path[0] &&
                               recorder_is_above_floor(recorder);
        backing_save(backing, &recorder->store, SAVE_ALL);
    }
    size_t size = 0;
    bool is_wanted = is_recorded && (!backing->is_child || backing->path[0]);
    Header *image = is_wanted ? recorder_image(recorder, &size) : NULL;
    if (!to_die)
        countdown_unlock();
    if (is_wanted)
        deliver(image, size);
    if (is_recorded && cpu_image != NULL)
        run_finisher("cpu", "", cpu_image, cpu_size);
    if (!to_die)
        atomic_store(&finished_pid, pid);
}

static void finish_with_signals_blocked(uint64_t extra_flags)
{
    if (recorder == NULL || lane.locked)
        return;
    WriteGuard guard;
    launch_begin_writing(&guard, BLOCK_ALL_SIGNALS);
    finish(false, extra_flags);
    launch_end_writing(&guard);
}

void ending_finish(void)
{
    finish_with_signals_blocked(0);
}

void ending_finish_before_exec(void)
{
    finish_with_signals_blocked(RECORDING_EXEC);
}

static bool may_finish_before(int signal_number)
{
    if (lane.locked)
        lane.deferred_signal = (uint8_t)signal_number;
    return !lane.locked;
}

static void finish_to_die(void)
{
    finish(true, 0);
}

void ending_watch_signals(void)
{
    launch_watch_signals(may_finish_before, finish_to_die);
}

void ending_arrange(Recorder *which, char **finisher, char **finisher_environment,
                    int first_process)
{
    first_pid = first_process;
    first_user = system_user();
    recorder = which;
    command = finisher;
    environment = finisher_environment;
    launch_remember_streams();
    launch_call_at_exit(ending_finish);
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
