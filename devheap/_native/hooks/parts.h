/* What the files of this folder offer each other. hooks.c decides when each is called. */
#pragma once

#include <stdbool.h>

/* Held for each change to Python's allocators, so that no two are made at once. */
void hooks_lock(void);
void hooks_unlock(void);

/* Each `_install` puts back what is missing. These two return false if anything was. */
bool python_hooks_install(bool dense);
bool frees_hook_install(void);
void python_hooks_remove(void);

void arena_hooks_install(void);

/* These wait for the loader, so must not have the GIL. False where malloc cannot be hooked. */
bool libc_hooks_install(void);
void libc_hooks_remove(void);
