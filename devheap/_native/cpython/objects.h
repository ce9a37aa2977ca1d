/* What one object is and what it occupies. Needs the GIL, or the world stopped. Apart from
 * `object_reported_size`, nothing here allocates, runs Python code or changes the object. */
#pragma once

#include <Python.h>
#include <stdbool.h>

/* Once, before any of the others. */
void objects_init(void);

/* `type.__name__`, in UTF-8; it lives as long as the type keeps that name. */
const char *class_name(PyTypeObject *type);

/* The address that the allocator gave out for this object. */
void *object_block(PyObject *object);

/* The separate block that holds its items, characters or attribute values, or NULL. */
void *object_storage(PyObject *object);

/* Its bytes with its headers and own storage, but not what it refers to, such as a `__dict__`.
 * Where `size_method` finds a method, this may leave storage out. */
size_t object_size(PyObject *object);

/* The `__sizeof__` of a C type that keeps storage unknown to `object_size` (a deque, an array, an
 * ndarray), or NULL. Never one written in Python or Cython. Slow: keep the answer for each type. */
PyCFunction size_method(PyTypeObject *type);

/* The true size, by that method. It allocates an int, so the world must be running. */
size_t object_reported_size(PyObject *object, PyCFunction method);

/* The fields of an extension's object, whose meaning only its own C code knows. */
typedef struct {
    const uint64_t *words;
    size_t count;
    const void *weak_references; /* The one among them that lists these, which it does not own. */
} OpaqueFields;
OpaqueFields opaque_fields(PyObject *object);

/* Without what a free-threaded build adds to the counts that it defers. */
size_t reference_count(PyObject *object);

/* Steps through the blocks that hold a deque's items, from NULL to NULL. Other objects have
 * none. */
void *next_deque_block(PyObject *object, void *block);

/* Likewise through the entries of an `lru_cache` that has a bound. */
void *next_cache_entry(PyObject *object, void *entry, PyObject **key, PyObject **result);

/* A deque's `maxlen` or an `lru_cache`'s `maxsize`; -1 for anything else. */
Py_ssize_t container_bound(PyObject *object);

/* A numpy array or a memoryview that shows `size` bytes of another object's buffer; else zeros. */
typedef struct {
    PyObject *base;
    size_t size, base_size;
} View;
View view_of(PyObject *object);

/* An instance keeps its attributes in a dict, or as bare values under its class's keys. */
PyObject *instance_dict(PyObject *object);
bool next_bare_attribute(PyObject *object, Py_ssize_t *position, PyObject **name, PyObject **value);

/* A class's own namespace, borrowed; NULL before the class is ready. */
PyObject *class_dict(PyTypeObject *type);

/* The C type with this `tp_name` among `type` and its bases, or NULL. */
PyTypeObject *base_named(PyTypeObject *type, const char *name);

bool is_dict(PyObject *object);      /* or a frozendict, which has the same layout */
bool is_generator(PyObject *object); /* or a coroutine, or an asynchronous generator */

/* Looks a name up without hashing or comparing any of the program's objects. */
PyObject *find_by_name(PyObject *dict, const char *name);
bool is_text(PyObject *object, const char *ascii);
