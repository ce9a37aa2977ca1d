#pragma once

#include "bindings/bindings.h"
#include "linux/cpu/profiler.h"

int bind_cpu(PyObject *module);
int bind_trace(PyObject *module);

/* The profiler inside a `core.CpuRecorder`, or NULL with an exception set. */
Profiler *profiler_of(PyObject *object);
/* Frees the image. None in a forked child, which has none. */
PyObject *image_as_bytes(const Profiler *profiler, Header *image, size_t size);
