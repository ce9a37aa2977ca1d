#include "platform/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "platform/pages.h"

static uint64_t status_field(const char *status, const char *name)
{
    const char *field = strstr(status, name);
    return field ? strtoull(field + strlen(name), NULL, 10) * 1024 : 0;
}

/* getrusage will not do: its peak includes that of the process that started this one. */
Residency system_residency(void)
{
    char status[4096] = "";
    int descriptor = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        ssize_t size = read(descriptor, status, sizeof status - 1);
        status[size > 0 ? size : 0] = '\0';
        close(descriptor);
    }
    return (Residency){
        .now = status_field(status, "VmRSS:"),
        .in_files = status_field(status, "RssFile:"),
        .peak = status_field(status, "VmHWM:"),
    };
}

uint64_t system_untouched_bytes(uintptr_t address, size_t size)
{
    unsigned char present[1024];
    size_t page = (size_t)getpagesize();
    uintptr_t start = (address + page - 1) & ~(page - 1);
    uint64_t absent = 0;
    for (size_t left = (address + size - start) / page; left > 0;) {
        size_t count = left < sizeof present ? left : sizeof present;
        if (mincore((void *)start, count * page, present) < 0)
            return 0;
        for (size_t i = 0; i < count; i++)
            absent += !(present[i] & 1);
        start += count * page;
        left -= count;
    }
    return absent * page;
}

bool system_drop_pages(void *start, size_t size)
{
    return madvise(start, size, MADV_DONTNEED) == 0;
}

typedef struct {
    uint64_t inode, offset;
    unsigned short size;
    unsigned char type;
    char name[];
} FolderEntry;

uint64_t system_disk_use(const char *stem, int64_t since)
{
    _Alignas(FolderEntry) char buffer[PATH_MAX];
    const char *prefix = strrchr(stem, '/') + 1;
    size_t prefix_size = strlen(prefix);
    memcpy(buffer, stem, (size_t)(prefix - stem));
    buffer[prefix - stem] = '\0';
    int folder = open(buffer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return 0;
    uint64_t total = 0;
    for (long size; (size = syscall(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;) {
        for (long at = 0; at < size; at += ((FolderEntry *)(buffer + at))->size) {
            const char *name = ((FolderEntry *)(buffer + at))->name;
            struct stat file;
            if (strncmp(name, prefix, prefix_size) == 0 && name[prefix_size] == '.' &&
                strspn(name + prefix_size + 1, "0123456789d") > 0 &&
                fstatat(folder, name, &file, 0) == 0 && file.st_mtime >= since)
                total += (uint64_t)file.st_size;
        }
    }
    close(folder);
    return total;
}

bool system_write_all(int descriptor, const void *bytes, size_t size)
{
    for (const char *next = bytes; size > 0;) {
        ssize_t written = write(descriptor, next, size);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            next += written;
            size -= (size_t)written;
        }
    }
    return true;
}

void system_nap(long microseconds)
{
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = microseconds * 1000}, NULL);
    errno = saved_errno;
}

enum { STACK_SIZE = 256 * 1024, LONGEST_RUN_SECONDS = 300 };

typedef struct {
    char *const *arguments, *const *environment;
    const void *input;
    size_t input_size;
    char *stacks;
} Launch;

static int status_of(int (*process)(void *), char *stack, Launch *launch)
{
    /* Sharing our memory costs nothing however large the heap is. No exit signal is named. */
    pid_t pid = clone(process, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, launch);
    int status;
    if (pid < 0 || syscall(SYS_wait4, pid, &status, __WALL, NULL) != pid)
        return errno;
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
    execve(launch->arguments[0], launch->arguments, launch->environment);
    return errno;
}

static void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (int descriptor = first; descriptor < 4096; descriptor++)
        close(descriptor);
}

/* exec makes a process an ordinary child again, so one that never execs stands in between. */
static int be_go_between(void *context)
{
    Launch *launch = context;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    close_from(STDERR_FILENO + 1);
    close(STDIN_FILENO);
    if (syscall(SYS_memfd_create, "devheap", 0) != STDIN_FILENO ||
        !system_write_all(STDIN_FILENO, launch->input, launch->input_size))
        return errno;
    lseek(STDIN_FILENO, 0, SEEK_SET);
    return status_of(become_program, launch->stacks + STACK_SIZE, launch);
}

int system_run_unseen(char *const arguments[], char *const environment[], const void *input,
                      size_t input_size)
{
    Launch launch = {arguments, environment, input, input_size, pages_new(2 * STACK_SIZE)};
    if (launch.stacks == NULL)
        return ENOMEM;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = status_of(be_go_between, launch.stacks, &launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pages_free(launch.stacks, 2 * STACK_SIZE);
    return status;
}
