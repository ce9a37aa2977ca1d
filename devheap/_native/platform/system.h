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

/* How much of a range is in memory, and how much is not. Both count only whole pages, and are 0
 * for a range that is not mapped. */
uint64_t system_resident_bytes(uintptr_t address, size_t size);
uint64_t system_untouched_bytes(uintptr_t address, size_t size);

/* Sets the low bit of one byte for each page that is in memory. False if any is not mapped. */
bool system_find_present_pages(uintptr_t address, size_t size, unsigned char *present);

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
