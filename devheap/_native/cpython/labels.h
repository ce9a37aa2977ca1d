/* Reads the labels of `devheap.label` and the middlewares out of a thread's context variables,
 * without allocating and without the GIL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* devheap/labels/values.py keeps within these. */
enum { LONGEST_ROUTE = 512, LONGEST_LABELS = 2048 };

/* Keys and values by turns, each ended by NUL. The route comes first. */
#define UNKNOWN_ROUTE "route\0(in progress)"

/* The part of a `core.Request` that a sample needs. */
typedef struct {
    uint64_t id;
    void *route;              /* A bytes object that stays, or NULL until the route is known. */
    uint32_t samples_waiting; /* For the route. */
    void *object;
} RequestState;

typedef struct {
    size_t size;
    RequestState *request; /* Set if the text begins with UNKNOWN_ROUTE. */
    char text[LONGEST_ROUTE + LONGEST_LABELS];
} LabelCopy;

/* Labels are instances of `text_type`, a subclass of bytes, and of `request_type`, whose
 * RequestState follows its object header. Until this is called, reading costs nothing. */
void labels_begin(void *text_type, void *request_type);

/* `thread_state` must be the caller's own, or that of a thread that cannot run meanwhile. */
void labels_read(void *thread_state, LabelCopy *copy);
