/* Lets `devheap dump` reach a process that has no thread, descriptor or port of ours.
 *
 * A real-time signal, which would otherwise kill the process, starts a thread that lasts as long as
 * the request. An empty mapping named devheap-doorbell-SIGNAL shows in /proc/PID/maps, and tells
 * devheap/processes/ that the process is ours and which signal that is.
 */
#pragma once

/* `answer` runs on that thread, with all signals blocked. Does nothing if no signal is free.
 * `hiding_install` must come first. */
void doorbell_install(void (*answer)(void));
void doorbell_remove(void);
