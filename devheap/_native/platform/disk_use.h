/* How much a run has written beside its own file. It allocates nothing. */
#pragma once

#include <stdint.h>

/* The size of the children's files and dumps of `stem` that have changed since then. */
uint64_t disk_use(const char *stem, int64_t since);
