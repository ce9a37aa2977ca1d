#include "platform/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

bool system_find_present_pages(uintptr_t address, size_t size, unsigned char *present)
{
    return mincore((void *)address, size, present) == 0;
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

static uint64_t bytes_of_pages(uintptr_t address, size_t size, bool are_present)
{
    unsigned char present[1024];
    size_t page = (size_t)getpagesize();
    uintptr_t start = (address + page - 1) & ~(page - 1);
    uint64_t found = 0;
    for (size_t left = address + size > start ? (address + size - start) / page : 0; left > 0;) {
        size_t count = left < sizeof present ? left : sizeof present;
        if (!system_find_present_pages(start, count * page, present))
            return 0;
        size_t resident = 0;
        for (size_t i = memchr(present, 1, count) ? 0 : count; i < count; i++)
            resident += present[i] & 1;
        found += are_present ? resident : count - resident;
        start += count * page;
        left -= count;
    }
    return found * page;
}

uint64_t system_resident_bytes(uintptr_t address, size_t size)
{
    return bytes_of_pages(address, size, true);
}

uint64_t system_untouched_bytes(uintptr_t address, size_t size)
{
    return bytes_of_pages(address, size, false);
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
