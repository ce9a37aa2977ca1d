/* What only the files of this folder ask of Linux. */
#pragma once

#include <pthread.h>

#include "system/system.h"

void system_close_from(int first_descriptor);

/* The thread blocks all signals, so that the program's keep going to the program's threads. */
bool system_start_thread(pthread_t *thread, void *(*work)(void *));
/* The threads of this process that have not ended, or 0 if unknown. */
unsigned system_thread_count(void);

/* CPU time, for limits on our own work that a busy machine must not use up. */
uint64_t system_thread_time(void);
