#include "posix/posix.h"

#include "linux/system.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "linux/process/own_threads.h"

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
    void *page = system_map(1, MAP_OWN);
    if (page != NULL && madvise(page, 1, WIPE_ON_FORK) == 0)
        return page;
    if (page != NULL)
        system_unmap(page, 1);
    return NULL;
}

void *system_map(size_t size, Sharing sharing)
{
    int flags = MAP_ANONYMOUS | (sharing == MAP_OWN ? MAP_PRIVATE : MAP_SHARED | MAP_NORESERVE);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void *system_remap(void *start, size_t old_size, size_t size)
{
    void *moved = mremap(start, old_size, size, MREMAP_MAYMOVE);
    return moved == MAP_FAILED ? NULL : moved;
}

void system_zero_pages(void *start, size_t size)
{
    if (madvise(start, size, MADV_DONTNEED) != 0)
        memset(start, 0, size);
}

typedef struct {
    uintptr_t inside, start, end;
} Image;

static int note_if_around(struct dl_phdr_info *library, size_t size, void *context)
{
    Image *image = context, found = {image->inside, UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *segment = library->dlpi_phdr;
         segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            found.start = start < found.start ? start : found.start;
            found.end = start + segment->p_memsz > found.end ? start + segment->p_memsz : found.end;
        }
    }
    if (found.inside < found.start || found.inside >= found.end)
        return 0;
    *image = found;
    return 1;
}

void system_image_around(const void *data, uintptr_t *start, uintptr_t *end)
{
    Image image = {.inside = (uintptr_t)data};
    dl_iterate_phdr(note_if_around, &image);
    *start = image.start;
    *end = image.end;
}

uint64_t system_coarse_time(void)
{
    return posix_read_clock(CLOCK_MONOTONIC_COARSE);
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

void system_nap(long microseconds)
{
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = microseconds * 1000}, NULL);
    errno = saved_errno;
}

uint64_t system_thread_time(void)
{
    return posix_read_clock(CLOCK_THREAD_CPUTIME_ID);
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

unsigned system_program_threads(void)
{
    unsigned all = system_thread_count(), ours = own_threads_count();
    return all > ours ? all - ours : 0;
}
