/* Each part's face to Python. core.pyi describes them. */
#pragma once

#include <Python.h>

#include "cpu/profiler.h"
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
int bind_process(PyObject *module);
int bind_threads(PyObject *module);
int bind_snapshot(PyObject *module);
int bind_preview(PyObject *module);
int bind_timeline(PyObject *module);
int bind_graphs(PyObject *module);
int bind_columns(PyObject *module);
int bind_lists(PyObject *module);
int bind_heaptrack(PyObject *module);
int bind_sockets(PyObject *module);
int bind_cpu(PyObject *module);
int bind_trace(PyObject *module);

/* The recorder inside a `core.Recorder`, or NULL with an exception set. */
Recorder *recorder_of(PyObject *object);
/* Likewise for a `core.CpuRecorder`. */
Profiler *profiler_of(PyObject *object);
/* Frees the image. None in a forked child, which has none. */
PyObject *image_as_bytes(const Profiler *profiler, Header *image, size_t size);
