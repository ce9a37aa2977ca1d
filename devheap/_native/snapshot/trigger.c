#include "snapshot/trigger.h"

#include "system/forked_copy.h"

/* The lock guards these. */
static Recorder *watched;
static void (*on_level)(void);
static uint64_t level = UINT64_MAX, fatal_level;
static int copy;

static void check_level(void)
{
    countdown_lock();
    uint64_t live = watched && watched->store.header ? watched->store.header->live : 0;
    if (copy && live >= fatal_level) {
        copy_kill(copy);
        copy = 0;
    }
    bool is_reached = live >= level;
    if (is_reached)
        level = UINT64_MAX;
    countdown_unlock();
    if (is_reached)
        on_level();
}

static int64_t next_step(Observer *observer)
{
    return SUSPENDED;
}

/* The recorder has yet to count this allocation. */
static void advance(Observer *observer, uint64_t bytes, const Crossing *crossing)
{
    if (crossing != NULL)
        countdown_afterwards(check_level);
}

static void forked(Observer *observer, Fork fork)
{
    level = UINT64_MAX;
    copy = 0;
}

static Observer observer = {.next_step = next_step, .advance = advance, .forked = forked};

void trigger_start(Recorder *recorder, void (*notice)(void))
{
    countdown_lock();
    if (watched == NULL)
        countdown_add(&observer);
    watched = recorder;
    on_level = notice;
    countdown_unlock();
}

void trigger_stop(void)
{
    countdown_lock();
    if (watched != NULL)
        countdown_remove(&observer);
    watched = NULL;
    countdown_unlock();
}

void trigger_set(uint64_t new_level, int new_copy, uint64_t new_fatal_level)
{
    countdown_lock();
    level = new_level ? new_level : level;
    copy = new_copy;
    fatal_level = new_fatal_level;
    countdown_unlock();
}
