/* A web framework knows a request's route only after routing, and we can ask only between two
 * instructions. So a request's samples go under "(in progress)", and move once the route is known.
 * These need the lock. */
#pragma once

#include "sampler/recorder.h"

void requests_note_sample(Recorder *recorder, RequestState *request, const Block *block);
void requests_drop_sample(Recorder *recorder, const Block *block);

/* Moves the samples that wait for this request, whose route has been set. */
void requests_settle(RequestState *request);

/* After a sample, since another thread may have set the route after the stack was copied. */
static inline void requests_settle_if_routed(RequestState *request)
{
    if (UNLIKELY(request != NULL) && __atomic_load_n(&request->route, __ATOMIC_SEQ_CST))
        requests_settle(request);
}

void requests_renumber(Recorder *recorder, const uint32_t *new_ids);
void requests_forget(Recorder *recorder);

/* `ask` is called, inside the allocator, for a request that has many samples waiting. */
void requests_when_overdue(void (*ask)(RequestState *));
