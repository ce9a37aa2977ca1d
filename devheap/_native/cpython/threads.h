/* Finding the threads that run Python. Both functions need the GIL. */
#pragma once

/* Calls `visit` with the kernel's id of each thread of this interpreter, perhaps twice. */
void python_threads_visit(void (*visit)(int thread));

/* From now on, every thread calls `notice` before its first Python frame, and at times later. */
void python_threads_watch(void (*notice)(void));
