/* Notices when a block that a snapshot saw is freed, so that the next object at its address does
 * not pass for the old one. One bit for each 16 bytes of address space is set by the snapshot and
 * cleared by a hook on the object allocator's `free`, which the first snapshot installs.
 *
 * What the hook misses (free lists; a while without it, when another tool puts back the allocator
 * that it had saved) counts as a survivor, and only the fingerprint tells it apart. */
#pragma once

#include <stdbool.h>

/* Must come before each snapshot. Needs the GIL. */
void survivors_start(void);

/* Whether the block has not been freed since it was last watched. */
bool has_survived(const void *block);
void watch_block(const void *block);
