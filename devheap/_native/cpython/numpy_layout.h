/* The leading fields of numpy's array and dtype, which its ABI keeps the same in 1.x and 2.x. */
#pragma once

#include "cpython/objects.h"

typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char kind, type;
} NumpyDtype;

typedef struct {
    PyObject_HEAD
    char *data;
    int dimensions;
    Py_ssize_t *shape;
    Py_ssize_t *strides;
    PyObject *base;
    NumpyDtype *dtype;
    int flags;
} NumpyArray;

enum { NUMPY_OWNS_DATA = 0x4 };

static inline NumpyArray *as_numpy_array(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    bool may_be = type->tp_as_buffer && type->tp_basicsize >= (Py_ssize_t)sizeof(NumpyArray);
    return may_be && base_named(type, "numpy.ndarray") ? (NumpyArray *)object : NULL;
}
