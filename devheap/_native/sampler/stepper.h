/* A stepper is the observer behind `devheap.observe`: it queues an event at each step. */
#pragma once

#include "sampler/countdown.h"

typedef struct {
    uint64_t bytes, address, size;
} StepEvent;

enum { STEP_QUEUE_SIZE = 4096 };

typedef struct {
    Observer observer; /* First, so that one pointer is both. */
    uint64_t step, passed;
    size_t first, count;
    StepEvent queue[STEP_QUEUE_SIZE];
} Stepper;

/* `on_event` is called outside the lock, but still inside the allocator. */
void stepper_init(Stepper *stepper, uint64_t step, void (*on_event)(void));

/* These need the lock. */
bool stepper_take(Stepper *stepper, StepEvent *event);
void stepper_set_step(Stepper *stepper, uint64_t step);
