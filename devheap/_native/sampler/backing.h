/* The file that a store lives in. No descriptor stays open, so the program cannot close ours. */
#pragma once

#include <limits.h>

#include "sampler/store.h"

typedef struct {
    char path[PATH_MAX];  /* Absolute; empty while there is no file. */
    char stem[PATH_MAX];  /* A child's file is STEM.PID.heapprofile; empty if it gets none. */
    uint64_t child_floor; /* The peak from which a child has a file. */
    uint64_t disk_limit;
    int64_t run_start; /* Older files belong to other runs. */
    bool is_child;
    bool awaits_floor;
    bool mapped;
} Backing;

/* Moves the store into the file at `path`, replacing it. Returns 0 or an errno. */
int backing_attach(Backing *backing, Store *store);

/* Gives a child its file, under a name that nothing has yet. */
void backing_claim(Backing *backing, Store *store, bool within_limit);

/* Moves a rebuilt store into the file. If that fails, says so, and leaves it in memory. */
void backing_follow(Backing *backing, Store *old, Store *new);

void backing_become_child(Backing *backing);
