/* Turns an instruction of a code object into frames of a store. */
#pragma once

#include "cpython/places.h"
#include "cpython/stack.h"
#include "sampler/store.h"

/* In place of a frame or a node: the code is devheap's own, and must not be recorded. */
#define OWN_WORK (NO_ROOM - 1)
/* In place of a frame: ours, but what it calls is the program's again. */
#define OWN_ENTRY (NO_ROOM - 2)

typedef enum { BY_RUNNING_LINE, BY_FUNCTION } FrameGrain;

/* Kept by the caller, and not on the stack, which may be small. */
typedef struct {
    char name[LONGEST_NAME], file[LONGEST_FILE];
} NameBuffers;

typedef struct {
    uint32_t frame; /* The innermost, which links to the rest; or NO_ROOM, OWN_WORK or OWN_ENTRY;
                     * or FRAME_ROOT for a site that is left out. */
    int32_t line;   /* The one running, or 0 for our own code. */
} SiteFrames;

SiteFrames site_frames_add(Store *store, const Site *site, FrameGrain grain, NameBuffers *buffers);
