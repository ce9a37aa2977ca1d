/* Our own memory. It comes straight from the kernel, because we run inside the allocators. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

/* Zeroed memory, or NULL. */
void *pages_new(size_t size);
/* Also takes a mapping that did not come from `pages_new`. */
void pages_free(void *pages, size_t size);

/* How much of all that is in RSS. */
uint64_t pages_resident(void);
