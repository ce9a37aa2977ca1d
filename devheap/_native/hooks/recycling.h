/* Extensions keep free lists too, which we cannot turn off: numpy for small arrays' data, Cython
 * for closures, asyncio for futures' iterators. But each tells Python when it hands a block out
 * again. If that block is a sample, these hooks move the sample to the line that has it now.
 * They are for a system that can redirect an extension's calls into Python. */
#pragma once

#include <Python.h>

int hook_track(unsigned domain, uintptr_t block, size_t size);
PyObject *hook_init(PyObject *object, PyTypeObject *type);
void hook_new_reference(PyObject *object);
