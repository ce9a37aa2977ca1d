/* What a system may add to the stack of an allocation. Nothing here allocates. */
#pragma once

#include "sampler/stack_copy.h"
#include "sampler/store.h"

/* For a thread that runs no Python: copies the stack of the one that waits for it, if there is one,
 * and sets `loan`. That thread is held until `native_return_stack`. */
void native_borrow_stack(StackCopy *copy, int capacity);
void native_return_stack(StackCopy *copy);

/* Puts the C frames among the Python ones, which were read from `own`. */
void native_add_frames(StackCopy *copy, StackTop own);
/* The frame of such a site, or NO_ROOM. */
uint32_t native_store_frame(Store *store, const Site *site);

void native_stacks_forked(void);
