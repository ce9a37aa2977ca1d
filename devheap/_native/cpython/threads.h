/* Finding the threads that run Python. All of these need the GIL. */
#pragma once

/* Between the two, no other thread runs Python, also on a free-threaded build. */
void python_threads_stop(void);
void python_threads_resume(void);

/* Calls `visit` with the kernel's id of each thread of this interpreter, perhaps twice. */
void python_threads_visit(void (*visit)(int thread));

/* From now on, every thread calls `notice` before its first Python frame, and at times later. */
void python_threads_watch(void (*notice)(void));
