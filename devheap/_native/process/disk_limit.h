/* Keeps the files beside the output within --max-disk. It calls no allocator. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    /* Also counts STEM-PID files, which later processes under the same options wrote. */
    DISK_OTHER_RUNS = 1,
    /* In a crowded folder, most calls then do nothing, so that each child does not slow the next.
     * The limit is passed by about 1% before one of them counts. */
    DISK_IN_A_HURRY = 2,
} DiskOptions;

/* Removes children's files and dumps of `stem`, from any run, until they take at most `limit`.
 * Finished ones go first, and the oldest first. The recordings of running processes stay, as does
 * that of the last one to be killed. */
void disk_make_room(const char *stem, uint64_t limit, unsigned options);

/* Whether they fit, by a count that is DISK_IN_A_HURRY. */
bool disk_has_room(const char *stem, uint64_t limit);
