/* The threads that write dumps. They block all signals, and no sampler counts them. */
#pragma once

#include <stdbool.h>

/* Starts a detached thread, and returns once `own_threads_count` includes it. */
bool own_thread_start(void (*work)(void *), void *context);

/* How many of them exist, including any that is just ending. */
unsigned own_threads_count(void);
