/* The kernel's account of each mapping of this process. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    AREA_FILE,
    AREA_SHARED, /* Anonymous, but shared with children. */
    AREA_STACK,
    AREA_MALLOC_HEAP, /* glibc's first heap, or a thread's arena. */
    AREA_RESERVED,    /* Mapped with MAP_NORESERVE, as other allocators do. */
    AREA_ANONYMOUS,
    AREA_OWN_FILE, /* A recording. */
} AreaKind;

typedef struct {
    uintptr_t start, end;
    AreaKind kind;
    uint64_t resident, anonymous, unshared; /* Bytes. */
} Area;

/* This takes several milliseconds for each GiB of RSS. `own_file` is an
 * address in our recording, or 0. False if the map cannot be read. */
bool memory_map_visit(void (*visit)(const Area *, void *), void *context, uintptr_t own_file);

/* If a library's image starts with this area, where it ends; else 0. */
uintptr_t memory_map_end_of_image(const Area *area);

/* Calls `visit` with each run of pages in the range that are in memory. False if that is unknown.
 */
bool memory_map_visit_resident(uintptr_t start, uintptr_t end,
                               void (*visit)(uintptr_t start, uintptr_t end, void *),
                               void *context);
