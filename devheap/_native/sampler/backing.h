/* The file that a store lives in. No descriptor stays open, so the program cannot close ours. */
#pragma once

#include <limits.h>

#include "sampler/store.h"

typedef struct {
    char path[PATH_MAX];  /* Absolute; empty while there is no file. */
    char stem[PATH_MAX];  /* A child's file is STEM.PID.heapprofile; empty if it gets none. */
    /* For a process that has become a user who cannot write there, the folder SPARE-UID takes its
     * place. The first process's finisher collects what is in it. */
    char spare[256];
    uint64_t child_floor; /* The peak from which a child has a file. */
    uint64_t disk_limit;
    bool is_child;
    bool awaits_floor;
    bool mapped;
} Backing;

/* Moves the store into the file at `path`, replacing it. Returns 0 or an errno. */
int backing_attach(Backing *backing, Store *store);

/* Gives a child its file, under a name that nothing has yet. */
void backing_claim(Backing *backing, Store *store, bool within_limit);

/* Replaces a child's file with an image, which is smaller. False if the run is past its limit on
 * disk, or on any failure. */
bool backing_leave_image(Backing *backing, const Header *image, size_t size);

/* Moves a rebuilt store into the file. If that fails, says so, and leaves it in memory. */
void backing_follow(Backing *backing, Store *old, Store *new);

/* Moves to the spare folder, if the process may no longer replace its file. */
void backing_follow_user(Backing *backing, Store *store);

void backing_become_child(Backing *backing);
