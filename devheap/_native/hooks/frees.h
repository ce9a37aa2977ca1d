/* Tells snapshots and traces when an object's block is freed or resized, so that the next object
 * at its address does not pass for the old one. These need the GIL. */
#pragma once

#include <stdbool.h>

/* Runs inside the allocator, on any thread that has a thread state. */
typedef void FreeWatcher(const void *block);

/* Adds the watcher unless it is there. False if it may have missed a block since the last call. */
bool frees_watch(FreeWatcher *watcher);
void frees_unwatch(FreeWatcher *watcher);

/* For hooks.c: puts the hook back if it is wanted and missing, and then returns false. */
bool frees_hook_install(void);
