/* The kernel's account of each mapping of this process. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    AREA_FILE,
    AREA_SHARED,      /* Anonymous, but shared with children. */
    AREA_STACK,
    AREA_MALLOC_HEAP, /* glibc's first heap, or a thread's arena. */
    AREA_RESERVED,    /* Mapped with MAP_NORESERVE, as other allocators do. */
    AREA_ANONYMOUS,
    AREA_OWN_FILE,    /* A recording. */
} AreaKind;

typedef struct {
    uintptr_t start, end;
    AreaKind kind;
    uint64_t resident, anonymous, unshared; /* Bytes. */
} Area;

/* From /proc/self/smaps, which takes several milliseconds for each GiB of RSS. `own_file` is an
 * address in our recording, or 0. False if the map cannot be read. */
bool memory_map_visit(void (*visit)(const Area *, void *), void *context, uintptr_t own_file);

/* The same from a few pages of each writable area. It knows no AREA_RESERVED, and not what is
 * resident of files. False too if it has not finished by `deadline`. */
bool memory_map_estimate(void (*visit)(const Area *, void *), void *context, uintptr_t own_file,
                         uint64_t deadline);
