/* What the files of this folder offer each other. libc.c decides when each is called. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "linux/loader/imports.h"
#include "system/native.h"

void operator_hooks_install(void *real_malloc);
void operator_hooks_remove(void);

/* NULL unless we hook that function. */
void *libc_hook_in_place_of(void *function);

/* libc.c puts these in and takes them out with its own. */
extern ImportGroup gil_hooks;
/* Has this thread look for new libraries at its next chance. */
void gil_hooks_expect_library(void);

/* Only where every library's constructors have run. Returns a recording's flags for them. */
uint64_t built_in_hooks_install(void);
void built_in_hooks_remove(void);
