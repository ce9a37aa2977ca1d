/* What we ask of the operating system. Nothing here allocates, and all is safe in a signal
 * handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In bytes; 0 where unknown. */
typedef struct {
    uint64_t now, in_files, peak;
} Residency;

Residency system_residency(void);

/* How much of a range has no page in memory behind it. */
uint64_t system_untouched_bytes(uintptr_t address, size_t size);

/* Zeroes static memory by giving its pages back. */
bool system_drop_pages(void *start, size_t size);

/* The size of the files STEM.PID* and STEM.dump* that have changed since then. */
uint64_t system_disk_use(const char *stem, int64_t since);

bool system_write_all(int descriptor, const void *bytes, size_t size);

/* Unlike nanosleep, not a point at which a thread can be cancelled. */
void system_nap(long microseconds);

/* Runs a program with `input` as its standard input, and waits for it. Neither `wait` nor a
 * SIGCHLD handler of this process learns of it. Returns its exit status, or an errno. */
int system_run_unseen(char *const arguments[], char *const environment[], const void *input,
                      size_t input_size);
