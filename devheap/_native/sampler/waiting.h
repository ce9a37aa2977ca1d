/* A web framework knows a request's route only after routing, and we can ask only between two
 * instructions. So a request's samples go under "(in progress)" and wait here, until requests.c
 * moves them. These need the lock. */
#pragma once

#include "cpython/labels.h"
#include "sampler/blocks.h"

typedef struct {
    uint64_t request;
    uint64_t first_peak; /* The peaks with stamps from here on have the block, */
    uint64_t last_peak;  /* up to this one. */
    Block block;
} WaitingSample;

/* In order of their blocks' ordinals. Empty when zeroed. */
typedef struct {
    WaitingSample *samples;
    uint32_t count, capacity;
} Waiting;

/* `review` is called, inside the allocator, after each sample that has to wait. */
void waiting_set_reviewer(void (*review)(RequestState *, const Block *));

void waiting_add(Waiting *waiting, RequestState *request, const Block *block, uint64_t first_peak);
/* The block has been freed. */
void waiting_note_end(Waiting *waiting, const Block *block, uint64_t last_peak);
/* The block has passed to another line. */
void waiting_drop(Waiting *waiting, const Block *block);
void waiting_renumber(Waiting *waiting, const uint32_t *new_ids);
void waiting_free(Waiting *waiting);
