/* Gives samples their request's route, and counts how often labels are entered. */
#pragma once

#include "sampler/recorder.h"

/* `ask` is called, inside the allocator, for a request that has much waiting for its route. */
void requests_when_overdue(void (*ask)(RequestState *));

/* These take the lock. */

/* Counts the request, whose route has been set, and moves the samples that wait for it. */
void requests_note_route(RequestState *request);
/* The text is one key and its value, each ended by NUL. */
void requests_count_label(const char *text, size_t size);
