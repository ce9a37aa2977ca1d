/* The hooks on Python's allocators and deallocators. hooks.c decides when each is put in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HOOK_PART static inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))

/* Puts back what is missing, and returns false if anything was. See hooks.h for `dense`. */
bool python_hooks_install(bool dense);
void python_hooks_remove(void);
/* Takes control of the free lists for as long as the hooks are in. False if that cannot be done. */
bool python_hooks_control_free_lists(void);
void python_hooks_drop_keys(void);

void arena_hooks_install(void);
void arena_hooks_remove(void);

void deallocators_watch(void);
void deallocators_restore(void);
/* Returns the bytes that were counted in advance for the entries. */
int64_t deallocators_empty_lists(void);
