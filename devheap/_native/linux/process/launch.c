#include "posix/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/system.h"
#include "sampler/pages.h"
#include "system/launch.h"

enum { STACK_SIZE = 256 * 1024, LONGEST_RUN_SECONDS = 300 };

typedef struct {
    char *const *arguments, *const *environment;
    const void *input;
    size_t input_size;
    char *stacks;
    bool has_started;
} Launch;

static int status_of(int (*process)(void *), char *stack, Launch *launch)
{
    /* Sharing our memory costs nothing however large the heap is. No exit signal is named. */
    pid_t pid = clone(process, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, launch);
    int status;
    if (pid < 0 || syscall(SYS_wait4, pid, &status, __WALL, NULL) != pid)
        return errno;
    launch->has_started &= WIFEXITED(status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

/* It never returns, so a sanitizer's marks on its stack would outlive that stack. */
__attribute__((no_sanitize_address)) static int become_program(void *context)
{
    Launch *launch = context;
    /* Every other signal stays blocked, so that it finishes even if its group is told to stop. */
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    alarm(LONGEST_RUN_SECONDS);
    launch->has_started = true;
    execve(launch->arguments[0], launch->arguments, launch->environment);
    launch->has_started = false;
    return errno;
}

/* exec makes a process an ordinary child again, so one that never execs stands in between. */
static int be_go_between(void *context)
{
    Launch *launch = context;
    prctl(PR_SET_NAME, "devheap-copy"); /* It has our mappings, and `devheap ps` must skip it. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    system_close_from(STDERR_FILENO + 1);
    close(STDIN_FILENO);
    if (syscall(SYS_memfd_create, "devheap", 0) != STDIN_FILENO ||
        !posix_write_all(STDIN_FILENO, launch->input, launch->input_size))
        return errno;
    lseek(STDIN_FILENO, 0, SEEK_SET);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        if (!posix_stream_is_ours(stream)) {
            close(stream);
            syscall(SYS_openat, AT_FDCWD, "/dev/null", O_WRONLY);
        }
    }
    return status_of(become_program, launch->stacks + STACK_SIZE, launch);
}

int launch_unseen(char *const arguments[], char *const environment[], const void *input,
                  size_t input_size)
{
    Launch launch = {arguments, environment, input, input_size, pages_new(2 * STACK_SIZE), false};
    if (launch.stacks == NULL)
        return -ENOMEM;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = status_of(be_go_between, launch.stacks, &launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pages_free(launch.stacks, 2 * STACK_SIZE);
    return launch.has_started ? status : -status;
}
