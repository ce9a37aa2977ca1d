/* Measures what RSS is made of, and gives each running recorder the result.
 *
 * These take the lock, and must be called with the lane suspended or paused. They are not safe in
 * a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    /* In a few milliseconds however large the process is, by looking at some pages and samples. */
    READ_QUICKLY,
    /* Whatever it costs. pymalloc is asked too if this thread has the main interpreter's GIL. */
    READ_EXACTLY,
} Thoroughness;

/* Returns the private memory of a forked child, or else 0. */
uint64_t reading_take(Thoroughness thoroughness);

/* Puts the reservations that are there already into the ledger. Returns their resident bytes. */
uint64_t reading_find_reservations(void);

/* These need the lock. A quick reading cannot tell a reservation from other anonymous memory. */
void reading_note_reservation(uintptr_t start, size_t size);
void reading_note_unmapping(uintptr_t start, size_t size);
extern __attribute__((visibility("hidden"))) bool reading_knows_reservations;

void reading_forked(bool is_intact);
