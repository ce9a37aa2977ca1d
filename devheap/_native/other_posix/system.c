/* What POSIX gives in place of Linux's calls. */
#include "posix/posix.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sampler/countdown.h"
#include "system/bindings.h"
#include "system/files.h"
#include "system/launch.h"

void *system_map(size_t size, Sharing sharing)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

uint64_t system_coarse_time(void)
{
    return system_time();
}

/* POSIX has no way to ask. */
Residency system_residency(void)
{
    return (Residency){0};
}

uint64_t system_rss(void)
{
    return 0;
}

/* Nor for this, but an interpreter's constants lie within a few megabytes of each other. */
void system_image_around(const void *data, uintptr_t *start, uintptr_t *end)
{
    enum { REACH = 2 << 20 };
    *start = (uintptr_t)data > REACH ? (uintptr_t)data - REACH : 0;
    *end = (uintptr_t)data + REACH;
}

/* Writing every byte reserves the space. In a sparse file, a full disk would be a SIGBUS. */
int posix_size_for_scatter(int descriptor, size_t size)
{
    static const char zeros[1 << 14];
    for (size_t some; size > 0; size -= some) {
        some = size < sizeof zeros ? size : sizeof zeros;
        if (!posix_write_all(descriptor, zeros, some))
            return errno;
    }
    return 0;
}

/* POSIX's locks end when the file is closed, so we go by the recording's pid. */
bool posix_lock_file(int descriptor, bool is_exclusive)
{
    Header header;
    return is_exclusive || pread(descriptor, &header, sizeof header, 0) != sizeof header ||
           header.version != RECORDING_VERSION || header.flags & RECORDING_ENDED ||
           !system_process_exists((int)header.pid);
}

void folder_visit(const char *path, void (*visit)(const char *name, void *), void *context)
{
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder != NULL && (entry = readdir(folder)) != NULL;)
        visit(entry->d_name, context);
    if (folder != NULL)
        closedir(folder);
}

static int spawn(pid_t *pid, char *const arguments[], char *const environment[], int input[2])
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addclose(&actions, input[1]);
    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        if (!posix_stream_is_ours(stream))
            posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
    }
    int error = posix_spawn(pid, arguments[0], &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int launch_unseen(char *const arguments[], char *const environment[], const void *input,
                  size_t input_size)
{
    int ends[2], status = 0;
    if (pipe(ends) != 0)
        return -errno;
    WriteGuard guard;
    launch_begin_writing(&guard, BLOCK_ALL_SIGNALS);
    pid_t pid;
    int error = spawn(&pid, arguments, environment, ends);
    close(ends[0]);
    if (error == 0)
        posix_write_all(ends[1], input, input_size);
    close(ends[1]);
    if (error == 0)
        waitpid(pid, &status, 0);
    launch_end_writing(&guard);
    return error ? -error : WIFEXITED(status) ? WEXITSTATUS(status) : -EINTR;
}

typedef struct {
    void (*work)(void *), *context;
} Start;

static void *run(void *argument)
{
    Start start = *(Start *)argument;
    free(argument);
    countdown_pause();
    start.work(start.context);
    return NULL;
}

bool system_start_own_thread(void (*work)(void *), void *context)
{
    Start *start = malloc(sizeof *start);
    if (start == NULL)
        return false;
    *start = (Start){work, context};
    pthread_t thread;
    WriteGuard guard;
    launch_begin_writing(&guard, BLOCK_ALL_SIGNALS);
    bool has_started = pthread_create(&thread, NULL, run, start) == 0;
    launch_end_writing(&guard);
    if (has_started)
        pthread_detach(thread);
    else
        free(start);
    return has_started;
}

int system_add_stand_ins(PyObject *os, PyObject *signal)
{
    return posix_add_stand_ins(os, signal);
}

int bind_system(PyObject *module)
{
    return PyModule_AddStringConstant(module, "SYSTEM", "other_posix");
}

void system_nap(long microseconds)
{
    int saved_errno = errno, state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    nanosleep(&(struct timespec){.tv_nsec = microseconds * 1000}, NULL);
    pthread_setcancelstate(state, NULL);
    errno = saved_errno;
}
