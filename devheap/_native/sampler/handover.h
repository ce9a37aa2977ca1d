/* Moves a sample from the line that allocated its block to the line that uses it now. Each block
 * has still had one chance to be sampled, so the estimates stay unbiased. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Does nothing unless a sample begins at `address`, with a size from `least` to `most`. Takes the
 * lock. */
void handover_to_this_line(uintptr_t address, size_t least, size_t most);
