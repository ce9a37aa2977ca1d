/* What pymalloc and malloc say of their own heaps. Both walk the heap to answer, which stops a
 * large or fragmented program for up to seconds. So we ask only at the start and when the user
 * wants a profile. In between, we add the samples to what they last said. */
#pragma once

#include <stdbool.h>

#include "sampler/layout.h"

/* What the samples say of the two heaps, with each block's header and rounding. */
typedef struct {
    uint64_t in_pools, in_malloc_heaps, mapped_by_malloc;
} SampledHeaps;

/* These fill in the allocators' fields of a reading. The first needs the GIL for pymalloc's. */
void allocators_ask(RssReading *reading, bool with_pools);
/* Follows `allocators_ask`, or else stands in for it. False if it has nothing to go by. */
bool allocators_reconcile(RssReading *reading, SampledHeaps sampled, bool was_asked);

/* Needs the GIL. */
void allocators_begin(void);
