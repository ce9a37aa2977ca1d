/* Tells `--snapshot-at` when live memory reaches a level. It is an observer, and exists only under
 * that option. There is one for the process. */
#pragma once

#include "sampler/recorder.h"

/* `notice` runs inside the allocator, outside the lock, once for each level that is set. */
void trigger_start(Recorder *recorder, void (*notice)(void));
void trigger_stop(void);

/* If live memory reaches `fatal_level`, the forked copy with this pid is killed at once, before the
 * new block has any pages. A pid of 0 names none, and a level of 0 leaves the level as it is. */
void trigger_set(uint64_t level, int copy, uint64_t fatal_level);
