/* Puts the hooks into the allocators while anyone needs them. All of these need the GIL, and may
 * let go of it for a time. */
#pragma once

#include <stdbool.h>

/* `dense` says that many small blocks will cross a deadline, so that padding them would cost too
 * much memory; see python.c. Returns whether malloc and mmap are hooked for this caller. */
bool hooks_acquire(bool native, bool dense);
void hooks_release(bool native);

/* Puts back hooks that someone took out, as `tracemalloc.stop` does, and flags the recorders. */
void hooks_check(void);
