/* Which of this process's pages are in memory, from /proc/self/pagemap. `mincore` would be quicker,
 * but systemd's usual filter kills a service that calls it. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    long file;
    /* Measuring looks at only a few pages in each `spacing` bytes, or at all while that is 0. */
    uint64_t spacing, skipped;
} PageMap;

/* In bytes, of the whole pages in a range. */
typedef struct {
    uint64_t resident;    /* As RSS counts it, but with any of the kernel's page of zeros. */
    uint64_t own, absent; /* Whether this process has written to it. */
    uint64_t anonymous, unshared;
} PageUse;

/* False under gVisor, and in a process that has changed its user. Measuring then gives zeros. */
bool page_map_open(PageMap *map);
void page_map_close(PageMap *map);

/* For the whole of `size` bytes to take about so many looks. */
void page_map_ration(PageMap *map, uint64_t size, unsigned looks);

PageUse page_map_measure(PageMap *map, uintptr_t address, size_t size);

/* Sets a byte for each page to whether it is resident. */
bool page_map_list(PageMap *map, uintptr_t address, size_t count, unsigned char *is_resident);
