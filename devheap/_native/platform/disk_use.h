/* How much a run has written beside its own file. It allocates nothing. */
#pragma once

#include <stdint.h>

/* The size of the children's files and dumps of `stem` that have changed since then. In a
 * crowded folder most calls give 0, so that each child does not slow the next: the limit is then
 * passed by about 1% before one of them counts. */
uint64_t disk_use(const char *stem, int64_t since);
