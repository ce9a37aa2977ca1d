/* Lets `devheap dump` reach a process that has no thread, descriptor or port of ours.
 *
 * A real-time signal, which would otherwise kill the process, starts a thread that lasts as long as
 * the request. An empty mapping named devheap-doorbell-SIGNAL, the sign, shows in /proc/PID/maps.
 * It tells devheap/processes/ that the process is ours, and which signal to send: 0 if the program
 * has taken them all. Its permissions change at each signal, and the sender repeats the signal
 * only after seeing that, so it cannot flood a handler of the program's.
 */
#pragma once

/* `answer` runs on that thread, with all signals blocked. `hiding_install` must come first. */
void doorbell_install(void (*answer)(void));
void doorbell_remove(void);
