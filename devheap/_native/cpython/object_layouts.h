/* Where each CPython version keeps the parts of an object. Include it in place of internals.h. */
#pragma once

#include "cpython/internals.h"

#include <structmember.h>

#define SINCE(minor) (PY_VERSION_HEX >= (0x03000000 | (minor) << 16))

#ifndef Py_GIL_DISABLED
/* The three generations changed names within 3.14, but not places. */
static inline struct gc_generation *youngest_generation(const struct _gc_runtime_state *state)
{
#if SINCE(14)
    return (struct gc_generation *)&state->permanent_generation - 3;
#else
    return (struct gc_generation *)state->generations;
#endif
}
#endif

/* The attribute values of an instance that has no dict for them, or NULL. */
static inline PyDictValues *bare_values(PyObject *object)
{
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT))
        return NULL;
#if SINCE(13)
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_INLINE_VALUES))
        return NULL;
    PyDictValues *values = _PyObject_InlineValues(object);
    return values->valid ? values : NULL;
#elif SINCE(12)
    PyDictOrValues either = *_PyObject_DictOrValuesPointer(object);
    return _PyDictOrValues_IsValues(either) ? _PyDictOrValues_GetValues(either) : NULL;
#else
    return *_PyObject_ValuesPointer(object);
#endif
}

static inline PyObject *managed_dict(PyObject *object)
{
#if SINCE(13)
    return (PyObject *)_PyObject_GetManagedDict(object);
#elif SINCE(12)
    PyDictOrValues either = *_PyObject_DictOrValuesPointer(object);
    return _PyDictOrValues_IsValues(either) ? NULL : _PyDictOrValues_GetDict(either);
#else
    return *_PyObject_ManagedDictPointer(object);
#endif
}

static inline PyDictKeysObject *shared_keys(PyTypeObject *type)
{
    bool on_heap = PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE);
    return on_heap ? ((PyHeapTypeObject *)type)->ht_cached_keys : NULL;
}

static inline PyObject *shared_key(PyDictKeysObject *keys, Py_ssize_t index)
{
    return DK_UNICODE_ENTRIES(keys)[index].me_key;
}

static inline size_t digit_count(PyObject *number)
{
#if SINCE(12)
    return ((PyLongObject *)number)->long_value.lv_tag >> _PyLong_NON_SIZE_BITS;
#else
    return (size_t)Py_ABS(Py_SIZE(number));
#endif
}

/* Generators, coroutines and asynchronous generators share one layout. */
static inline _PyInterpreterFrame *generator_frame(PyObject *generator)
{
    return (_PyInterpreterFrame *)((char *)generator + offsetof(PyGenObject, gi_iframe));
}

static inline PyCodeObject *generator_code(PyObject *generator)
{
#if SINCE(12)
    return frame_code(generator_frame(generator));
#else
    return ((PyGenObject *)generator)->gi_code;
#endif
}

/* How many slots, variables and then operands, a frame had when it last put its work aside. */
static inline Py_ssize_t saved_slots(_PyInterpreterFrame *frame)
{
#if SINCE(14)
    return frame->stackpointer ? frame->stackpointer - frame->localsplus : -1;
#else
    return frame->stacktop;
#endif
}

/* The slots that are safe to read in a running frame, given the frame just above it, or NULL.
 * From 3.14, an instruction that is under way still shows the operands that it has given away,
 * and these may be freed by now. Only a call straight into a Python function has dropped them. */
static inline Py_ssize_t running_slots(_PyInterpreterFrame *frame, _PyInterpreterFrame *callee)
{
    bool has_operands = !SINCE(14) || (callee && callee->owner == FRAME_OWNED_BY_THREAD);
    return Py_MAX(has_operands ? saved_slots(frame) : 0, frame_code(frame)->co_nlocalsplus);
}

static inline PyObject *frame_slot(_PyInterpreterFrame *frame, Py_ssize_t index)
{
#if SINCE(14)
    _PyStackRef slot = frame->localsplus[index];
    return PyStackRef_IsNullOrInt(slot) ? NULL : PyStackRef_AsPyObjectBorrow(slot);
#else
    return frame->localsplus[index];
#endif
}

static inline PyObject *frame_function(_PyInterpreterFrame *frame)
{
#if SINCE(14)
    return PyStackRef_IsNull(frame->f_funcobj) ? NULL
                                               : PyStackRef_AsPyObjectBorrow(frame->f_funcobj);
#elif SINCE(12)
    return frame->f_funcobj;
#else
    return (PyObject *)frame->f_func;
#endif
}
