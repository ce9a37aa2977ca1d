#include "platform/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "platform/pages.h"

/* By system calls, since libc's wrappers would let a thread be cancelled under our lock. */
static void read_small_file(const char *path, char *text, size_t capacity)
{
    long descriptor = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long size = descriptor >= 0 ? syscall(SYS_read, descriptor, text, capacity - 1) : 0;
    text[size > 0 ? size : 0] = '\0';
    if (descriptor >= 0)
        syscall(SYS_close, descriptor);
}

static uint64_t status_field(const char *status, const char *name)
{
    const char *field = strstr(status, name);
    return field ? strtoull(field + strlen(name), NULL, 10) : 0;
}

/* getrusage will not do: its peak includes that of the process that started this one. */
Residency system_residency(void)
{
    char status[4096] = "";
    read_small_file("/proc/self/status", status, sizeof status);
    return (Residency){
        .now = status_field(status, "VmRSS:") * 1024,
        .anonymous = status_field(status, "RssAnon:") * 1024,
        .in_files = status_field(status, "RssFile:") * 1024,
        .peak = status_field(status, "VmHWM:") * 1024,
    };
}

uint64_t system_rss(void)
{
    char pages[64] = "";
    read_small_file("/proc/self/statm", pages, sizeof pages);
    return status_field(pages, " ") * (uint64_t)getpagesize();
}

uint64_t system_faulted_bytes(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_minflt * (uint64_t)getpagesize();
}

/* The kernel reads the mask before it finds that the request makes no sense. */
bool system_is_readable(uintptr_t address)
{
    int saved_errno = errno;
    bool is_readable =
        address != 0 && syscall(SYS_rt_sigprocmask, -1, address, NULL, 8) < 0 && errno == EINVAL;
    errno = saved_errno;
    return is_readable;
}

void *system_page_cleared_by_fork(void)
{
    enum { WIPE_ON_FORK = 18 }; /* Linux 4.14 */
    void *page = pages_new(1);
    if (page != NULL && madvise(page, 1, WIPE_ON_FORK) == 0)
        return page;
    pages_free(page, 1);
    return NULL;
}

/* The kernel treats a fault on the "local" side as any system call's bad address. */
static long scatter_in_kernel(const void *bytes, size_t size, const Destination *places, int count)
{
    _Static_assert(sizeof(Destination) == sizeof(struct iovec), "the kernel reads them as such");
    return syscall(SYS_process_vm_readv, (long)getpid(), places, (long)count,
                   &(struct iovec){(void *)bytes, size}, 1L, 0L);
}

bool system_scatter(const void *bytes, size_t size, const Destination *places, int count)
{
    long copied = scatter_in_kernel(bytes, size, places, count);
    if (copied >= 0 || errno == EFAULT)
        return copied == (long)size;
    for (const char *next = bytes; count-- > 0; next += places++->size)
        memcpy(places->start, next, places->size);
    return true;
}

bool system_size_for_scatter(int descriptor, size_t size)
{
    char from = 0, to;
    if (scatter_in_kernel(&from, 1, &(Destination){&to, 1}, 1) == 1)
        return ftruncate(descriptor, (off_t)size) == 0;
    return (errno = posix_fallocate(descriptor, 0, (off_t)size)) == 0;
}

void system_release_pages(void *start, size_t size)
{
    madvise(start, size, MADV_DONTNEED);
}

bool system_drop_pages(void *start, size_t size)
{
    return madvise(start, size, MADV_DONTNEED) == 0;
}

void system_close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    struct rlimit limit;
    rlim_t end = getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < 1 << 16 ? limit.rlim_cur
                                                                                   : 1 << 16;
    for (int descriptor = first; descriptor < (int)end; descriptor++)
        close(descriptor);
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

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t system_time(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t system_coarse_time(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

uint64_t system_date(void)
{
    return read_clock(CLOCK_REALTIME);
}

bool system_start_thread(pthread_t *thread, void *(*work)(void *))
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, work, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}

/* A first thread that has ended stays in the count, as a zombie. */
unsigned system_thread_count(void)
{
    char status[4096] = "";
    read_small_file("/proc/self/status", status, sizeof status);
    return (unsigned)status_field(status, "Threads:") - (strstr(status, "State:\tZ") != NULL);
}
