#include "sampler/stepper.h"

static void (*announce)(void);

static int64_t next_step(Observer *observer)
{
    Stepper *stepper = (Stepper *)observer;
    return stepper->passed < stepper->step ? (int64_t)(stepper->step - stepper->passed - 1) : 0;
}

static void advance(Observer *observer, uint64_t bytes, const Crossing *crossing)
{
    Stepper *stepper = (Stepper *)observer;
    stepper->passed += bytes;
    if (crossing == NULL || stepper->passed < stepper->step)
        return;
    StepEvent event = {stepper->passed, crossing->address, crossing->size};
    stepper->passed = 0;
    /* When callbacks have fallen this far behind, the newest event takes in the next. */
    bool is_full = stepper->count == STEP_QUEUE_SIZE;
    stepper->count += !is_full;
    StepEvent *last = &stepper->queue[(stepper->first + stepper->count - 1) % STEP_QUEUE_SIZE];
    event.bytes += is_full ? last->bytes : 0;
    *last = event;
    countdown_afterwards(announce);
}

static void forked(Observer *observer, Fork fork)
{
    /* The parent delivers these. */
    ((Stepper *)observer)->count = ((Stepper *)observer)->passed = 0;
}

void stepper_init(Stepper *stepper, uint64_t step, void (*on_event)(void))
{
    stepper->observer = (Observer){.next_step = next_step, .advance = advance, .forked = forked};
    stepper->step = step;
    stepper->passed = stepper->first = stepper->count = 0;
    announce = on_event;
}

bool stepper_take(Stepper *stepper, StepEvent *event)
{
    if (stepper->count == 0)
        return false;
    *event = stepper->queue[stepper->first];
    stepper->first = (stepper->first + 1) % STEP_QUEUE_SIZE;
    stepper->count--;
    return true;
}

void stepper_set_step(Stepper *stepper, uint64_t step)
{
    stepper->step = step;
    countdown_settle();
}
