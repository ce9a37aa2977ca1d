/* Buffers that the standard library's types own, yet leave out of their `__sizeof__`. */
#pragma once

#include <Python.h>

typedef struct {
    void *block;
    size_t size;
} Buffer;

/* That of a `StringIO` or a ctypes object; zeroed for any other. */
Buffer unreported_buffer(PyObject *object);
