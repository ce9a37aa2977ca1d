/* Puts the sampling hooks into the allocators while anyone needs them. All of these need the GIL,
 * and may let go of it for a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `dense` says that many small blocks will cross a deadline, so that padding them would cost too
 * much memory; see python.c. Returns the flags of a recording that say what the hooks see,
 * such as RECORDING_NATIVE. */
uint64_t hooks_acquire(bool native, bool dense);
void hooks_release(bool native);

/* Puts back hooks that someone took out, as `tracemalloc.stop` does, and flags the recorders. */
void hooks_check(void);
