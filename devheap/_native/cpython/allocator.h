#pragma once

#include <stdbool.h>

/* True if small objects come from pymalloc, with no debug hook or other hook around it. */
bool allocator_is_plain_pymalloc(void);
