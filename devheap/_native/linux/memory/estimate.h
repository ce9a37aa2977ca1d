#pragma once

#include "system/memory_map.h"

/* As `memory_map_visit`, but from a few pages of each writable area. It knows no AREA_RESERVED, and
 * not what is resident of files. False too after `most_time` nanoseconds of CPU time. */
bool memory_map_estimate(void (*visit)(const Area *, void *), void *context, uintptr_t own_file,
                         uint64_t most_time);
