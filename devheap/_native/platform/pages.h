/* Our own memory. It comes straight from the kernel, because we run inside the allocators. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

/* Zeroed memory, or NULL. */
static inline void *pages_new(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static inline void pages_free(void *pages, size_t size)
{
    if (pages != NULL)
        munmap(pages, size);
}
