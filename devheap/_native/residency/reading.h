/* Measures what RSS is made of, and gives each running recorder the result.
 *
 * These take the lock, and must be called with the lane suspended or paused. They are not safe in
 * a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `with_pools` needs the GIL, and pymalloc at rest. Without it, the last figures for the pools are
 * used again. Returns the private memory of a forked child, or else 0. */
uint64_t reading_take(bool with_pools);

/* Puts the reservations that are there already into the ledger. Returns their resident bytes. */
uint64_t reading_find_reservations(void);

/* Must come before the first reading, outside any allocator. */
void reading_prepare(void);
void reading_forked(void);
