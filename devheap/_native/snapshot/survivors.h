/* Notices when an object's block is freed, so that the next object at its address does not pass
 * for the one that the last snapshot saw. A hook on the object allocator's `free` sets one bit for
 * each 16 bytes of address space, and each snapshot starts with clear bits again.
 *
 * What the hook misses (free lists; a while without it, when another tool puts back the allocator
 * that it had saved) counts as a survivor, and only the fingerprint tells it apart. */
#pragma once

#include <stdbool.h>

/* Must come before each snapshot. Both need the GIL. */
void survivors_start(void);
void survivors_stop(void);

/* At the instant of a snapshot: what has been noticed so far is set aside for its walk. */
void survivors_set_aside(void);
/* Once the walk is over, or a forked copy has taken it on. */
void survivors_drop_set_aside(void);

/* Between the last snapshot and this one's instant; and since that instant. */
bool was_freed_before_walk(const void *block);
bool was_freed_since_walk(const void *block);
