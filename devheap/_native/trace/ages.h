/* A byte for each object, which goes back to 0 when the object is freed.
 *
 * An address alone will not do: the next object of a class usually takes the place of the last.
 * The bytes shadow the address space, one for every 16, and a hook on the object allocator's `free`
 * clears them. A free list hides a death from it, until a full collection empties that list.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Puts the hook in place unless it is there, and then forgets all ages. These need the GIL. */
void ages_watch(void);
void ages_stop(void);

/* For hooks.c, which may just have taken the hook out. The ages stay. */
void ages_resume(void);

/* The byte of a block, or NULL without memory. */
uint8_t *age_of(const void *block);
