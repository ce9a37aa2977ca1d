/* What we ask of the operating system. Nothing here allocates, and all but `system_start_thread`
 * is safe in a signal handler. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reaching any other kind of thread-local takes a call, which may itself allocate. */
#ifdef __GLIBC__
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL __thread
#endif

static inline uintptr_t system_thread(void)
{
    return (uintptr_t)pthread_self();
}

/* In bytes; 0 where unknown. */
typedef struct {
    uint64_t now, anonymous, in_files, peak;
} Residency;

Residency system_residency(void);
/* The same as its `now`, for a fifth of the cost. */
uint64_t system_rss(void);
/* The page faults of this process so far, times the size of a page. */
uint64_t system_faulted_bytes(void);

/* About how much of a range has no page in memory; 0 where that is unknown. */
uint64_t system_untouched_bytes(uintptr_t address, size_t size);
/* From now on, pages may be shared with a child. */
void system_note_fork(void);

/* Memory that reads as zeros in any child, however it was forked. NULL where there is none. */
void *system_page_cleared_by_fork(void);

typedef struct {
    void *start;
    size_t size;
} Destination;

/* Copies bytes to several places in a mapped file. False, rather than SIGBUS, if the file is too
 * short or the disk is full, on systems that can tell. */
bool system_scatter(const void *bytes, size_t size, const Destination *places, int count);
/* Makes a new file that long, and reserves its space on systems that cannot tell. */
bool system_size_for_scatter(int descriptor, size_t size);
/* Takes a mapped file's pages out of RSS. They stay in the file. */
void system_release_pages(void *start, size_t size);

/* Whether the eight bytes there can be read without a fault. */
bool system_is_readable(uintptr_t address);

/* Zeroes static memory by giving its pages back. */
bool system_drop_pages(void *start, size_t size);

void system_close_from(int first_descriptor);
bool system_write_all(int descriptor, const void *bytes, size_t size);

/* Nanoseconds. The coarse clock moves every few milliseconds, and is the cheapest to read. */
uint64_t system_time(void);
uint64_t system_coarse_time(void);
uint64_t system_date(void);

/* Unlike nanosleep, not a point at which a thread can be cancelled. */
void system_nap(long microseconds);

/* The thread blocks all signals, so that the program's keep going to the program's threads. */
bool system_start_thread(pthread_t *thread, void *(*work)(void *));
/* The threads of this process that have not ended, or 0 if unknown. */
unsigned system_thread_count(void);
