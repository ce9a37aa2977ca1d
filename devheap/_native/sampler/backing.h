/* The file that a recording is kept in. No descriptor stays open, so the program cannot close ours.
 *
 * All of these need the lock. They release it while they work on the file, so they must be the
 * last thing that is done under it. */
#pragma once

#include "sampler/mirror.h"

typedef struct {
    Mirror mirror;
    Mirror draft; /* A new file that is being filled, and will replace the other. */
    bool is_child;
    bool awaits_floor;
    bool wants_file;
    bool is_saving, saved_once;
    int pid;
    uint64_t child_floor; /* The peak from which a child has a file. */
    uint64_t disk_limit;
    uint64_t saved_live, saved_at;

    char path[LONGEST_PATH]; /* Absolute; empty while there is no file. */
    char draft_path[LONGEST_PATH + 64];
    char stem[LONGEST_PATH]; /* A child's file is STEM.PID.heapprofile; empty if it gets none. */
    /* For a process that has become a user who cannot write there, the folder SPARE-UID takes its
     * place. The first process's finisher collects what is in it. */
    char spare[256];
    Batch batch;
} Backing;

typedef enum { SAVE_BRIEFLY, SAVE_ALL } Saving;

/* If `wants_file` is set: brings the file at `path` up to date, or makes it. A child with no path
 * gets a name that nothing has yet. Where that fails, gives up on the file and returns an errno.
 * SAVE_BRIEFLY stops after a few milliseconds, and then returns EAGAIN. */
int backing_save(Backing *backing, Store *store, Saving saving);

/* Returns once no other thread is saving. */
void backing_wait(Backing *backing);

/* These need no lock, once the recorder has stopped. */

/* Replaces a child's file with an image, which is smaller. False if the run is past its limit on
 * disk, or on any failure. */
bool backing_leave_image(Backing *backing, const Header *image, size_t size);
void backing_close(Backing *backing);
void backing_become_child(Backing *backing);
