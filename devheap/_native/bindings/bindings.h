/* Each part's face to Python. core.pyi describes them. */
#pragma once

#include <Python.h>

#include "sampler/recorder.h"

#ifdef Py_GIL_DISABLED
#define WITH_OBJECT_LOCKED(object, statement)                                                      \
    Py_BEGIN_CRITICAL_SECTION(object);                                                             \
    statement;                                                                                     \
    Py_END_CRITICAL_SECTION()
#else
#define WITH_OBJECT_LOCKED(object, statement) statement
#endif

int bind_recorder(PyObject *module);
int bind_labels(PyObject *module);
int bind_stepper(PyObject *module);
int bind_sockets(PyObject *module);
int bind_process(PyObject *module);
int bind_threads(PyObject *module);
int bind_snapshot(PyObject *module);
int bind_trigger(PyObject *module);
int bind_preview(PyObject *module);
int bind_timeline(PyObject *module);
int bind_graphs(PyObject *module);
int bind_columns(PyObject *module);
int bind_lists(PyObject *module);
int bind_heaptrack(PyObject *module);

/* The recorder inside a `core.Recorder`, or NULL with an exception set. */
Recorder *recorder_of(PyObject *object);

/* Calls a function from a thread of ours that does not have the GIL, and ignores its errors. */
void call_on_own_thread(PyObject *function, bool drops_reference);
