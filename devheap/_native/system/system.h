/* What the core asks of every system. Nothing here allocates, and all but the functions that
 * register a callback are safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With glibc, reaching any other kind of thread-local takes a call, which may itself allocate. */
#ifdef __GLIBC__
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL _Thread_local
#endif

/* Processes and threads */

int system_pid(void);
int system_parent_pid(void);
bool system_process_exists(int pid);
unsigned system_user(void);
uintptr_t system_thread(void);

/* Each of these can be NULL. False without memory. */
bool system_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
/* From now on, pages may be shared with a child. */
void system_note_fork(void);
/* Memory that reads as zeros in any child, however it was forked. NULL where there is none. */
void *system_page_cleared_by_fork(void);

/* There is one such function, for all threads that ask. */
bool system_watch_thread_ends(void (*notice)(void *));
bool system_watch_this_thread(void);

/* A hook must leave errno as it was, and on Windows the last error too. */
typedef struct {
    int number;
    uint32_t of_system;
} Errors;

Errors system_save_errors(void);
void system_restore_errors(Errors errors);

/* Time */

/* Nanoseconds. The coarse clock moves every few milliseconds, and is the cheapest to read. */
uint64_t system_time(void);
uint64_t system_coarse_time(void);
uint64_t system_date(void);
/* Unlike nanosleep, not a point at which a thread can be cancelled. */
void system_nap(long microseconds);

/* Memory */

typedef enum { MAP_OWN, MAP_SHARED_WITH_COPY } Sharing;

/* Zeroed memory that takes room only where it is used, or NULL. */
void *system_map(size_t size, Sharing sharing);
/* Keeps the contents, and zeroes the rest. NULL leaves the old memory as it was. */
void *system_remap(void *start, size_t old_size, size_t size);
void system_unmap(void *start, size_t size);
/* Gives back the end of a mapping, where the system can. */
void system_shrink(void *start, size_t old_size, size_t size);
/* Zeroes whole pages, by giving them back where the system can. */
void system_zero_pages(void *start, size_t size);

/* In bytes; 0 where unknown. */
typedef struct {
    uint64_t now, anonymous, in_files, peak;
} Residency;

Residency system_residency(void);
/* The same as its `now`, for a fifth of the cost. */
uint64_t system_rss(void);
/* How many threads the process has, apart from ours; 0 where unknown. */
unsigned system_program_threads(void);
/* The page faults of this process so far, times the size of a page; 0 where unknown. */
uint64_t system_faulted_bytes(void);
/* About how much of a range has no page in memory; 0 where that is unknown. */
uint64_t system_untouched_bytes(uintptr_t address, size_t size);

/* Whether the eight bytes there can be read without a fault. False where that is unknown. */
bool system_is_readable(uintptr_t address);

/* The addresses of the program or library that has this static data. Not for a signal handler. */
void system_image_around(const void *data, uintptr_t *start, uintptr_t *end);
