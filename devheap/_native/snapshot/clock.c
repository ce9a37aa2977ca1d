#include "snapshot/clock.h"

#include <string.h>

enum { FIRST_PERIOD = 10 * 1000 };

static uint64_t now(void)
{
    return system_time() / 1000;
}

void clock_catch_up(Clock *clock)
{
    uint64_t elapsed = now() - clock->start, *ordinals = clock->last_ordinals;
    for (; elapsed >= clock->period * CLOCK_SLOTS; clock->period *= 2) {
        for (size_t slot = 0; slot < CLOCK_SLOTS; slot += 2)
            ordinals[slot / 2] = ordinals[slot + 1] ? ordinals[slot + 1] : ordinals[slot];
        memset(ordinals + CLOCK_SLOTS / 2, 0, sizeof clock->last_ordinals / 2);
    }
    clock->used = elapsed / clock->period + 1;
    ordinals[clock->used - 1] = clock->recorder->last_ordinal;
}

static int64_t next_step(Observer *observer)
{
    return SUSPENDED;
}

/* The latest observer hears first, so this allocation's sample has yet to be taken. */
static void advance(Observer *observer, uint64_t bytes, const Crossing *crossing)
{
    Clock *clock = (Clock *)observer;
    clock->last_ordinals[clock->used - 1] = clock->recorder->last_ordinal;
    clock_catch_up(clock);
}

static void forked(Observer *observer, Fork fork) {}

void clock_start(Clock *clock, const Recorder *recorder)
{
    *clock = (Clock){.observer = {.next_step = next_step, .advance = advance, .forked = forked},
                     .recorder = recorder,
                     .start = now(),
                     .period = FIRST_PERIOD,
                     .used = 1};
    countdown_add(&clock->observer);
}
