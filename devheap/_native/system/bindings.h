/* What a system adds to the Python module. */
#pragma once

#include <Python.h>
#include <stdbool.h>

int bind_system(PyObject *module);

/* Puts stand-ins for the functions by which a process ends or forks into `os`, the system's own
 * module, and into `_signal`. */
int system_add_stand_ins(PyObject *os, PyObject *signal);
/* From now on, no other process can ask this one for a dump. */
void system_stop_answering(void);

/* Runs `work` on a thread that takes none of the program's signals. */
bool system_start_own_thread(void (*work)(void *), void *context);
