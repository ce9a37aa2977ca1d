#include "posix/posix.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "system/system.h"

static pthread_key_t thread_end;

int system_pid(void)
{
    return getpid();
}

int system_parent_pid(void)
{
    return getppid();
}

bool system_process_exists(int pid)
{
    return kill(pid, 0) == 0 || errno == EPERM;
}

unsigned system_user(void)
{
    return geteuid();
}

uintptr_t system_thread(void)
{
    return (uintptr_t)pthread_self();
}

bool system_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return pthread_atfork(before, in_parent, in_child) == 0;
}

bool system_watch_thread_ends(void (*notice)(void *))
{
    return pthread_key_create(&thread_end, notice) == 0;
}

bool system_watch_this_thread(void)
{
    return pthread_setspecific(thread_end, &thread_end) == 0;
}

Errors system_save_errors(void)
{
    return (Errors){.number = errno};
}

void system_restore_errors(Errors errors)
{
    errno = errors.number;
}

uint64_t posix_read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t system_time(void)
{
    return posix_read_clock(CLOCK_MONOTONIC);
}

uint64_t system_date(void)
{
    return posix_read_clock(CLOCK_REALTIME);
}

void system_unmap(void *start, size_t size)
{
    munmap(start, size);
}

void system_shrink(void *start, size_t old_size, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), kept = (size + page - 1) / page * page;
    if (kept < old_size)
        munmap((char *)start + kept, old_size - kept);
}

bool posix_write_all(int descriptor, const void *bytes, size_t size)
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
