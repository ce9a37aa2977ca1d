/* What a thread was doing when a signal interrupted it. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Not safe in a signal handler. */
void interruption_set_up(void);

/* A function of libc is unsafe in a handler only if the signal interrupted another that holds a
 * lock or is changing shared state. This walks the interrupted stack, and is true only if libc,
 * the loader and malloc are not on it, apart from a thread's start and a plain wait such as `poll`.
 */
bool interruption_is_outside_libc(const ucontext_t *context);
