/* Our own memory. It comes straight from the kernel, because we run inside the allocators. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zeroed memory, or NULL. */
void *pages_new(size_t size);
/* Keeps the contents, and zeroes the rest. NULL leaves the old memory as it was. */
void *pages_resize(void *pages, size_t old_size, size_t size);
void pages_free(void *pages, size_t size);

void pages_visit(void (*visit)(uintptr_t start, size_t size, void *), void *context);
