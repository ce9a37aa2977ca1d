#include "posix/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/system.h"
#include "system/forked_copy.h"

static void become_copy(void)
{
    /* First, since a connection that the program closes stays open for as long as we have it. */
    system_close_from(0);
    prctl(PR_SET_NAME, "devheap-copy");
    int score = open("/proc/self/oom_score_adj", O_WRONLY);
    posix_write_all(score, "1000", 4);
    close(score);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* A crash ends it without the program's handler, since the signal is blocked. */
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
}

int copy_fork(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    long pid = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L); /* No exit signal is named. */
    int result = pid < 0 ? -errno : (int)pid;
    if (pid == 0)
        become_copy();
    else
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

void copy_limit_time(unsigned seconds)
{
    alarm(seconds);
}

void copy_exit(int status)
{
    for (;;)
        syscall(SYS_exit_group, status);
}

int copy_wait(int pid)
{
    int status;
    while (syscall(SYS_wait4, pid, &status, __WALL, NULL) != pid)
        if (errno != EINTR)
            return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

bool copy_has_ended(int pid, int *status)
{
    long ended = syscall(SYS_wait4, pid, status, __WALL | WNOHANG, NULL);
    if (ended != 0)
        *status = ended < 0            ? errno
                  : WIFEXITED(*status) ? WEXITSTATUS(*status)
                                       : -WTERMSIG(*status);
    return ended != 0;
}

void copy_kill(int pid)
{
    kill(pid, SIGKILL);
}

int copy_file_open(CopyFile *file)
{
    file->descriptor = open(file->folder, O_TMPFILE | O_WRONLY, 0600);
    if ((file->has_name = file->descriptor < 0)) /* Some file systems, such as NFS, need one. */
        file->descriptor = open(file->draft, O_CREAT | O_EXCL | O_WRONLY, 0600);
    return file->descriptor < 0 ? errno : 0;
}

int copy_file_write(CopyFile *file, const void *bytes, size_t size)
{
    return posix_write_all(file->descriptor, bytes, size) ? 0 : errno;
}

int copy_file_finish(CopyFile *file)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file->descriptor);
    /* A kill before the renaming would leave the draft, so only a name that is taken needs one. */
    if (!file->has_name && linkat(AT_FDCWD, link, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW) == 0)
        return close(file->descriptor) == 0 ? 0 : errno;
    bool is_done =
        (file->has_name || linkat(AT_FDCWD, link, AT_FDCWD, file->draft, AT_SYMLINK_FOLLOW) == 0) &&
        close(file->descriptor) == 0 && rename(file->draft, file->path) == 0;
    return is_done ? 0 : errno;
}
