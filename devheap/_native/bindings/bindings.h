/* Each part's face to Python. core.pyi describes them. */
#pragma once

#include <Python.h>

#include "sampler/recorder.h"

int bind_recorder(PyObject *module);
int bind_stepper(PyObject *module);
int bind_process(PyObject *module);
int bind_snapshot(PyObject *module);
int bind_timeline(PyObject *module);
int bind_graphs(PyObject *module);

/* The recorder inside a `core.Recorder`, or NULL with an exception set. */
Recorder *recorder_of(PyObject *object);
