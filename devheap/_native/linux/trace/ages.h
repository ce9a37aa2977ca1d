/* A byte for each object, which goes back to 0 when the object is freed.
 *
 * An address alone will not do: the next object of a class usually takes the place of the last.
 * The bytes shadow the address space, one for every 16, and a hook on the object allocator's `free`
 * clears them. A free list hides a death from it, until a full collection empties that list.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Forgets all ages unless frees have been watched since the last call. These need the GIL. */
void ages_watch(void);
void ages_stop(void);

/* The byte of a block, or NULL without memory. */
uint8_t *age_of(const void *block);
