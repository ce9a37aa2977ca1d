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

/* Snapshots and traces hook the object allocator too. Their changes go through here, so that no
 * two are made at once, and their hooks are put back after each change of ours. */
void hooks_change(void (*change)(void));

/* For hooks.c. `python_hooks_install` returns false if they were not all in place already. */
bool python_hooks_install(bool dense);
void python_hooks_remove(void);
void python_arenas_hide(void);
bool libc_hooks_install(void);
