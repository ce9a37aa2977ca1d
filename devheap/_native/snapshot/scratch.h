/* A snapshot's working memory. It never comes from malloc: a forked copy may have inherited its
 * locks taken, and we would change the very heap that we are reading. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, or NULL. */
void *scratch_new(size_t count, size_t item_size);
/* As `realloc`, but for growing only. The new part is zeroed. */
void *scratch_grow(void *memory, size_t size);
void scratch_free(void *memory);

/* A stable sort by the `uint64_t` with which each item begins. False without memory. */
bool scratch_sort(void *items, size_t count, size_t item_size);

/* From now on, fails rather than have more than this in all. Only for a forked copy. */
void scratch_limit(size_t size);
