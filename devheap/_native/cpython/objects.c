#include "cpython/object_layouts.h"

#include "cpython/buffers.h"
#include "cpython/numpy_layout.h"
#include "cpython/objects.h"
#include "system/system.h"

const char *class_name(PyTypeObject *type)
{
    const char *last_dot = strrchr(type->tp_name, '.');
    return last_dot && last_dot[1] ? last_dot + 1 : type->tp_name;
}

PyTypeObject *base_named(PyTypeObject *type, const char *name)
{
    /* A class statement can give any name, but cannot make a type immutable. */
    for (; type; type = type->tp_base)
        if (PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) && strcmp(type->tp_name, name) == 0)
            return type;
    return NULL;
}

bool is_dict(PyObject *object)
{
#ifdef PyAnyDict_Check
    return PyAnyDict_Check(object);
#else
    return PyDict_Check(object);
#endif
}

bool is_generator(PyObject *object)
{
    return PyGen_CheckExact(object) || PyCoro_CheckExact(object) || PyAsyncGen_CheckExact(object);
}

bool is_text(PyObject *object, const char *ascii)
{
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, ascii) == 0;
}

PyObject *find_by_name(PyObject *dict, const char *name)
{
    PyObject *key, *value;
    for (Py_ssize_t position = 0; dict && PyDict_Next(dict, &position, &key, &value);)
        if (is_text(key, name))
            return value;
    return NULL;
}

PyObject *class_dict(PyTypeObject *type)
{
#if SINCE(12)
    if (type->tp_flags & _Py_TPFLAGS_STATIC_BUILTIN) {
        PyObject *dict = PyType_GetDict(type);
        Py_XDECREF(dict); /* The interpreter keeps it. */
        return dict;
    }
#endif
    return type->tp_dict;
}

static size_t header_size(PyObject *object)
{
    bool is_static_type =
        PyType_Check(object) && !PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE);
    return is_static_type ? 0 : _PyType_PreHeaderSize(Py_TYPE(object));
}

void *object_block(PyObject *object)
{
    return (char *)object - header_size(object);
}

/* Generators and frames have an item size, yet no `ob_size`. */
static size_t item_count(PyObject *object)
{
    if (Py_TYPE(object)->tp_itemsize == 0)
        return 0;
    if (PyLong_Check(object))
        return Py_MAX(digit_count(object), 1);
    if (is_generator(object) || PyFrame_Check(object)) {
        PyCodeObject *code = is_generator(object) ? generator_code(object)
                                                  : frame_code(((PyFrameObject *)object)->f_frame);
        return (size_t)code->co_nlocalsplus + (size_t)code->co_stacksize;
    }
    return (size_t)Py_MAX(Py_SIZE(object), 0);
}

static size_t fixed_size(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    return (size_t)type->tp_basicsize + (size_t)type->tp_itemsize * item_count(object);
}

PyObject *instance_dict(PyObject *object)
{
    if (PyType_Check(object))
        return class_dict((PyTypeObject *)object);
    if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT))
        return managed_dict(object);
    Py_ssize_t offset = Py_TYPE(object)->tp_dictoffset;
    if (offset < 0) /* From the end of an object of variable size. */
        offset += (Py_ssize_t)_Py_SIZE_ROUND_UP(fixed_size(object), sizeof(void *));
    return offset > 0 ? *(PyObject **)((char *)object + offset) : NULL;
}

bool next_bare_attribute(PyObject *object, Py_ssize_t *position, PyObject **name, PyObject **value)
{
    PyDictValues *values = bare_values(object);
    PyDictKeysObject *keys = values ? shared_keys(Py_TYPE(object)) : NULL;
    if (keys == NULL)
        return false;
    PyObject **slots = values->values;
    while (*position < keys->dk_nentries) {
        Py_ssize_t index = (*position)++;
        if ((*value = slots[index])) {
            *name = shared_key(keys, index);
            return true;
        }
    }
    return false;
}

static size_t keys_size(PyDictKeysObject *keys)
{
    size_t entry =
        keys->dk_kind == DICT_KEYS_GENERAL ? sizeof(PyDictKeyEntry) : sizeof(PyDictUnicodeEntry);
    size_t usable = ((size_t)2 << keys->dk_log2_size) / 3;
    return sizeof *keys + ((size_t)1 << keys->dk_log2_index_bytes) + usable * entry;
}

/* Values come with one byte each for their order of insertion. */
static size_t values_size(PyDictValues *values, PyDictKeysObject *keys)
{
#if SINCE(13)
    return _Py_SIZE_ROUND_UP(values->capacity, sizeof(void *)) +
           ((size_t)values->capacity + 1) * sizeof(void *);
#else
    /* The capacity is not kept. A class's first few instances were given more than this. */
    return ((uint8_t *)values)[-1] + (size_t)(keys->dk_nentries + keys->dk_usable) * sizeof(void *);
#endif
}

/* NULL where the values lie inside their instance. */
static void *values_block(PyDictValues *values)
{
#if SINCE(13)
    return values->embedded ? NULL : values;
#else
    return (uint8_t *)values - ((uint8_t *)values)[-1];
#endif
}

static size_t bare_values_size(PyObject *object)
{
#if SINCE(13)
    bool has_room = PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_INLINE_VALUES);
    return has_room ? values_size(_PyObject_InlineValues(object), NULL) : 0;
#else
    PyDictValues *values = bare_values(object);
    return values ? values_size(values, shared_keys(Py_TYPE(object))) : 0;
#endif
}

static size_t dict_storage_size(PyDictObject *dict)
{
    if (dict->ma_values)
        return values_block(dict->ma_values) ? values_size(dict->ma_values, dict->ma_keys) : 0;
    return dict->ma_keys->dk_refcnt == 1 ? keys_size(dict->ma_keys) : 0;
}

static size_t string_size(PyObject *string)
{
    size_t characters = ((size_t)PyUnicode_GET_LENGTH(string) + 1) * PyUnicode_KIND(string);
    if (PyUnicode_IS_COMPACT_ASCII(string))
        return sizeof(PyASCIIObject) + characters;
    PyCompactUnicodeObject *compact = (PyCompactUnicodeObject *)string;
    if (PyUnicode_IS_COMPACT(string))
        return sizeof *compact + characters + (compact->utf8 ? compact->utf8_length + 1 : 0);
    bool own_utf8 = compact->utf8 && compact->utf8 != ((PyUnicodeObject *)string)->data.any;
    return fixed_size(string) + characters + (own_utf8 ? compact->utf8_length + 1 : 0);
}

static size_t body_size(PyObject *object)
{
    if (PyUnicode_Check(object))
        return string_size(object);
    if (PyType_Check(object)) {
        if (!PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE))
            return sizeof(PyTypeObject);
        PyDictKeysObject *keys = shared_keys((PyTypeObject *)object);
        return fixed_size(object) + (keys ? keys_size(keys) : 0);
    }
    size_t size = fixed_size(object);
    if (PyList_Check(object)) /* `allocated` is -1 during a sort. */
        return size + (size_t)Py_MAX(((PyListObject *)object)->allocated, 0) * sizeof(void *);
    if (is_dict(object))
        return size + dict_storage_size((PyDictObject *)object);
    return size;
}

size_t object_size(PyObject *object)
{
    size_t size = header_size(object) + body_size(object) + bare_values_size(object);
    if (PyAnySet_Check(object) && object_storage(object))
        return size + ((size_t)((PySetObject *)object)->mask + 1) * sizeof(setentry);
    if (PyByteArray_Check(object) && ((PyByteArrayObject *)object)->ob_alloc) {
        size_t storage_header = SINCE(15) ? (size_t)PyBytes_Type.tp_basicsize : 0;
        return size + storage_header + (size_t)((PyByteArrayObject *)object)->ob_alloc;
    }
    return size + unreported_buffer(object).size;
}

void *object_storage(PyObject *object)
{
    if (PyUnicode_Check(object)) {
        if (!PyUnicode_IS_COMPACT(object))
            return ((PyUnicodeObject *)object)->data.any;
        return PyUnicode_IS_ASCII(object) ? NULL : ((PyCompactUnicodeObject *)object)->utf8;
    }
    if (PyList_Check(object)) {
        char *items = (char *)((PyListObject *)object)->ob_item;
#ifdef Py_GIL_DISABLED
        return items ? items - sizeof(Py_ssize_t) : NULL; /* The capacity comes first. */
#else
        return items;
#endif
    }
    if (is_dict(object)) {
        PyDictObject *dict = (PyDictObject *)object;
        return dict->ma_values ? values_block(dict->ma_values) : (void *)dict->ma_keys;
    }
    if (PyAnySet_Check(object)) {
        PySetObject *set = (PySetObject *)object;
        return set->table == set->smalltable ? NULL : set->table;
    }
    if (PyByteArray_Check(object)) {
#if SINCE(15)
        return ((PyByteArrayObject *)object)->ob_bytes_object;
#else
        return ((PyByteArrayObject *)object)->ob_bytes;
#endif
    }
    NumpyArray *array = as_numpy_array(object);
    if (array)
        return array->flags & NUMPY_OWNS_DATA ? array->data : NULL;
    if (Py_TYPE(object)->tp_as_buffer && base_named(Py_TYPE(object), "array.array"))
        return *(void **)((PyVarObject *)object + 1);
    if (Py_TYPE(object)->tp_iternext && base_named(Py_TYPE(object), "_io.BytesIO"))
        return *(void **)(object + 1);
    PyDictValues *values = bare_values(object);
    void *buffer = unreported_buffer(object).block;
    return buffer || !values ? buffer : values_block(values);
}

static uintptr_t interpreter_start, interpreter_end;

void objects_init(void)
{
    system_image_around(PyBaseObject_Type.tp_name, &interpreter_start, &interpreter_end);
}

/* The built-in types' names have no module, but neither have some extensions', such as Pillow's. */
static bool is_measured_here(PyTypeObject *type)
{
    uintptr_t name = (uintptr_t)type->tp_name;
    return name >= interpreter_start && name < interpreter_end &&
           !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && !strchr(type->tp_name, '.');
}

OpaqueFields opaque_fields(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object), *known = type;
    if (PyCapsule_CheckExact(object))
        known = &PyBaseObject_Type;
    while (!is_measured_here(known) && known->tp_base)
        known = known->tp_base;
    if (known == type || known->tp_itemsize || type->tp_basicsize <= known->tp_basicsize ||
        PyWeakref_Check(object) || as_numpy_array(object))
        return (OpaqueFields){0};
    size_t start = _Py_SIZE_ROUND_UP((size_t)known->tp_basicsize, sizeof(uint64_t));
    size_t end = Py_MAX((size_t)type->tp_basicsize, start);
    return (OpaqueFields){(uint64_t *)((char *)object + start), (end - start) / sizeof(uint64_t),
                          (char *)object + type->tp_weaklistoffset};
}

size_t reference_count(PyObject *object)
{
    size_t count = (size_t)Py_REFCNT(object);
#ifdef Py_GIL_DISABLED
    if (_PyObject_HasDeferredRefcount(object) && count > _Py_REF_DEFERRED / 2)
        return count > _Py_REF_DEFERRED ? count - _Py_REF_DEFERRED : 0;
#endif
    return count;
}

/* No header has these layouts. They are the leading fields, and a test measures both. */
typedef struct {
    PyObject_VAR_HEAD void *ends[2];
    Py_ssize_t indexes[2], state, maxlen;
} Deque;

typedef struct LruLink {
    PyObject_HEAD
    struct LruLink *previous, *next;
    Py_hash_t hash;
    PyObject *key, *result;
} LruLink;

typedef struct {
    LruLink root; /* Of a ring, which is empty unless the cache has a bound. */
    void *wrapper;
    int typed;
    PyObject *cache;
    Py_ssize_t hits;
    PyObject *function;
    Py_ssize_t maxsize;
} LruCache;

static bool is_deque(PyTypeObject *type)
{
    return type->tp_iter && type->tp_basicsize >= (Py_ssize_t)sizeof(Deque) &&
           base_named(type, "collections.deque");
}

void *next_deque_block(PyObject *object, void *block)
{
    enum { RIGHT_LINK = 1 + 64 }; /* After the left link and the items. */
    Deque *deque = (Deque *)object;
    if (block == NULL)
        return is_deque(Py_TYPE(object)) ? deque->ends[0] : NULL;
    return block == deque->ends[1] ? NULL : ((void **)block)[RIGHT_LINK];
}

static bool is_lru_cache(PyTypeObject *type)
{
    return type->tp_call && type->tp_descr_get && base_named(type, "functools._lru_cache_wrapper");
}

void *next_cache_entry(PyObject *object, void *entry, PyObject **key, PyObject **result)
{
    LruLink *root = (LruLink *)object, *link = entry ? entry : root;
    if ((entry == NULL && !is_lru_cache(Py_TYPE(object))) || (link = link->next) == NULL ||
        link == root)
        return NULL;
    *key = link->key;
    *result = link->result;
    return link;
}

Py_ssize_t container_bound(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    if (is_deque(type))
        return ((Deque *)object)->maxlen;
    if (is_lru_cache(type))
        return ((LruCache *)object)->maxsize;
    return -1;
}

/* 0 for strings and records, whose size numpy 1 and 2 keep in different places. */
static size_t array_bytes(const NumpyArray *array)
{
    static const char *const TYPES[] = {"?bB", "hHe", "iIf", "lLqQdFmMO", "D"};
    size_t size = 0;
    for (size_t power = 0; array->dtype && array->dtype->type && power < Py_ARRAY_LENGTH(TYPES);
         power++)
        size |= strchr(TYPES[power], array->dtype->type) ? (size_t)1 << power : 0;
    for (int axis = 0; axis < array->dimensions; axis++)
        size *= array->strides[axis] ? (size_t)array->shape[axis] : 1;
    return size;
}

View view_of(PyObject *object)
{
    View view = {0};
    NumpyArray *array = as_numpy_array(object);
    PyMemoryViewObject *memory = PyMemoryView_Check(object) ? (PyMemoryViewObject *)object : NULL;
    if (array)
        view = (View){.base = array->base, .size = array->base ? array_bytes(array) : 0};
    else if (memory && !(memory->flags & _Py_MEMORYVIEW_RELEASED) && memory->mbuf)
        view = (View){.base = memory->mbuf->master.obj, .size = (size_t)memory->view.len};
    if (view.base && view.size && view.size < (uint64_t)1 << 50)
        view.base_size =
            (array = as_numpy_array(view.base)) ? array_bytes(array) : object_size(view.base);
    return view;
}

PyCFunction size_method(PyTypeObject *type)
{
    for (; type && !is_measured_here(type); type = type->tp_base) {
        bool is_cython = false;
        PyCFunction found = NULL;
        for (PyMethodDef *method = type->tp_methods; method && method->ml_name; method++) {
            is_cython |= strcmp(method->ml_name, "__reduce_cython__") == 0;
            if (method->ml_flags == METH_NOARGS && strcmp(method->ml_name, "__sizeof__") == 0)
                found = method->ml_meth;
        }
        /* Cython's methods are Python in all but speed: they call the program's overrides. */
        if (found && !is_cython && !find_by_name(class_dict(type), "__pyx_vtable__"))
            return found;
    }
    return NULL;
}

/* Between `__new__` and `__init__`, or after a failed one, `__sizeof__` may follow a null field. */
static bool is_uninitialised(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    if (base_named(type, "_struct.Struct"))
        return *(Py_ssize_t *)(object + 1) <= 0; /* Its packed size. */
    while (type->tp_methods == NULL)             /* A class statement makes none. */
        type = type->tp_base;
    const char *fields = (const char *)(object + 1), *end = (char *)object + type->tp_basicsize;
    for (const char *byte = fields; byte < end; byte++)
        if (*byte)
            return false;
    return fields < end;
}

size_t object_reported_size(PyObject *object, PyCFunction method)
{
    if (is_uninitialised(object))
        return object_size(object);
    PyObject *answer = method(object, NULL);
    Py_ssize_t body = answer && PyLong_Check(answer) ? PyLong_AsSsize_t(answer) : -1;
    Py_XDECREF(answer);
    if (body < 0) {
        PyErr_Clear();
        return object_size(object);
    }
    return header_size(object) + (size_t)body + bare_values_size(object);
}
