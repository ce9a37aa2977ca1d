/* Hooks on C's allocator, for a system that can redirect other libraries' calls to them. This
 * library's own calls are never redirected, so each simply calls the real function. */
#pragma once

#include "sampler/recorder.h"

#define RETURN_COUNTED(call, size)                                                                 \
    int64_t left = countdown_suspend();                                                            \
    void *block = (call);                                                                          \
    countdown_resume(left, block, (size), MEMORY_MALLOC);                                          \
    return block

void *hook_malloc(size_t size);
void *hook_calloc(size_t count, size_t each);
void *hook_realloc(void *old, size_t size);
void hook_free(void *block);
