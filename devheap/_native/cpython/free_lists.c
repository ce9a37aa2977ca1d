#include "cpython/internals.h"

#include "cpython/free_lists.h"

#include "cpython/stack.h"
#include "cpython/threads.h"

/* Patch releases and debug builds move the lists, so we look this far from where they were. */
enum { FARTHEST_MOVE = 256 };
enum { CANNOT_CLOSE = 0 };

static FreeListCount none;
FreeList free_lists[FREE_LIST_COUNT] = {[DICT_KEYS] = {.count = &none}};

static ptrdiff_t moved_by;
static FreeListKind first_closed = FREE_LIST_COUNT;

#ifdef Py_GIL_DISABLED
#define HOLDER(thread) ((_PyThreadStateImpl *)((char *)(thread) + moved_by))
#define ALL_LISTS(thread) (&HOLDER(thread)->freelists)
#else
#define HOLDER(thread) ((PyInterpreterState *)((char *)(thread)->interp + moved_by))
#define ALL_LISTS(thread) (&HOLDER(thread)->object_state.freelists)
#endif

#if PY_VERSION_HEX >= 0x030E0000

static FreeList list_of(PyThreadState *thread, FreeListKind kind)
{
    struct _Py_freelists *all = ALL_LISTS(thread);
    struct _Py_freelist *named[FREE_LIST_COUNT] = {
        [LISTS] = &all->lists,
        [DICTS] = &all->dicts,
        [SLICES] = &all->slices,
        [CONTEXTS] = &all->contexts,
        [ASENDS] = &all->async_gen_asends,
        [LIST_ITERATORS] = &all->list_iters,
        [TUPLE_ITERATORS] = &all->tuple_iters,
        [METHODS] = &all->pymethodobjects,
        [BUILT_IN_METHODS] = &all->pycfunctionobject,
        [FLOATS] = &all->floats,
        [DICT_KEYS] = &all->dictkeys,
        [INTS] = &all->ints,
        [RANGES] = &all->ranges,
        [RANGE_ITERATORS] = &all->range_iters,
        [CLASS_BUILT_IN_METHODS] = &all->pycmethodobject,
        [FUTURE_ITERATORS] = &all->futureiters,
#if PY_VERSION_HEX >= 0x030F0000
        [COMPLEXES] = &all->complexes,
#endif
    };
    struct _Py_freelist *list = kind < LISTS ? &all->tuples[kind] : named[kind];
    return (FreeList){&list->freelist, &list->size, 0};
}

static int count_when_closed(FreeListKind kind)
{
    return -1;
}

#else

#define LIST(entries, count, link) ((FreeList){(void **)&(entries), &(count), (int)(link)})

static FreeList list_of(PyThreadState *thread, FreeListKind kind)
{
    size_t in_tuple = offsetof(PyTupleObject, ob_item), in_float = offsetof(PyObject, ob_type),
           in_context = offsetof(PyContext, ctx_weakreflist);
#if PY_VERSION_HEX >= 0x030D0000
    struct _Py_object_freelists *all = ALL_LISTS(thread);
    switch (kind) {
    case LISTS: return LIST(all->lists.items, all->lists.numfree, IN_ARRAY);
    case DICTS: return LIST(all->dicts.items, all->dicts.numfree, IN_ARRAY);
    case SLICES: return LIST(all->slices.slice_cache, none, ONLY_ONE);
    case CONTEXTS: return LIST(all->contexts.items, all->contexts.numfree, in_context);
    case ASENDS: return LIST(all->async_gen_asends.items, all->async_gen_asends.numfree, IN_ARRAY);
    case FLOATS: return LIST(all->floats.items, all->floats.numfree, in_float);
    case DICT_KEYS: return LIST(all->dictkeys.items, all->dictkeys.numfree, IN_ARRAY);
    default: return LIST(all->tuples.items[kind], all->tuples.numfree[kind], in_tuple);
    }
#else
    PyInterpreterState *all = HOLDER(thread);
    struct _Py_dict_state *dicts = &all->dict_state;
    switch (kind) {
    case LISTS: return LIST(all->list.free_list, all->list.numfree, IN_ARRAY);
    case DICTS: return LIST(dicts->free_list, dicts->numfree, IN_ARRAY);
    case SLICES: return LIST(all->slice_cache, none, ONLY_ONE);
    case CONTEXTS: return LIST(all->context.freelist, all->context.numfree, in_context);
    case ASENDS: return LIST(all->async_gen.asend_freelist, all->async_gen.asend_numfree, IN_ARRAY);
    case FLOATS: return LIST(all->float_state.free_list, all->float_state.numfree, in_float);
    case DICT_KEYS: return LIST(dicts->keys_free_list, dicts->keys_numfree, IN_ARRAY);
    default: return LIST(all->tuple.free_list[kind], all->tuple.numfree[kind], in_tuple);
    }
#endif
}

/* An empty chain whose count says that it is full takes nothing. */
static int count_when_closed(FreeListKind kind)
{
    return kind == FLOATS                     ? PyFloat_MAXFREELIST
           : kind < LISTS                     ? PyTuple_MAXFREELIST
           : kind == SLICES || KEYS_STAY_OPEN ? CANNOT_CLOSE
                                              : -1;
}

#endif

static void *newest_entry(FreeList list)
{
    if (list.link != IN_ARRAY)
        return *list.entries;
    return *list.count > 0 ? list.entries[*list.count - 1] : NULL;
}

static void free_entry(void *entry, FreeListKind kind)
{
    if (kind == DICT_KEYS) {
        (KEYS_STAY_OPEN ? PyObject_Free : PyMem_Free)(entry);
    } else if (kind == FLOATS) {
        PyObject_Free(entry);
    } else {
        PyTypeObject *type = Py_TYPE((PyObject *)entry);
        type->tp_free(entry);
        if (type->tp_flags & Py_TPFLAGS_HEAPTYPE)
            Py_DECREF(type);
    }
}

static bool drop_from(FreeList list, FreeListKind kind)
{
    char *entry = newest_entry(list);
    if (entry == NULL)
        return false;
    if (list.link != IN_ARRAY)
        *list.entries = list.link == ONLY_ONE ? NULL : *(void **)(entry + list.link);
    *list.count -= list.link != ONLY_ONE;
    free_entry(entry, kind);
    return true;
}

bool free_list_drop(FreeListKind kind)
{
    return drop_from(free_lists[kind], kind);
}

static void close_lists_of(PyThreadState *thread, FreeListKind from)
{
    for (FreeListKind kind = from; kind < FREE_LIST_COUNT; kind++) {
        FreeList list = list_of(thread, kind);
        while (drop_from(list, kind))
            continue;
        *list.count = kind >= first_closed ? count_when_closed(kind) : 0;
    }
}

void free_lists_close_from(FreeListKind first)
{
    PyThreadState *own = PyThreadState_Get();
    python_threads_stop();
    first_closed = first;
#if THREADS_HAVE_FREE_LISTS
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(own->interp); thread != NULL;
         thread = PyThreadState_Next(thread)) {
        if (!thread->_status.finalizing)
            close_lists_of(thread, 0);
    }
#else
    close_lists_of(own, 0);
#endif
    python_threads_resume();
}

bool free_lists_keep_closed(void)
{
    if (first_closed > FLOATS || !thread_is_of_main_interpreter())
        return false;
    PyThreadState *thread = PyThreadState_Get();
    FreeList floats = list_of(thread, FLOATS);
    if (*floats.count == count_when_closed(FLOATS) && *floats.entries == NULL)
        return false;
    close_lists_of(thread, first_closed);
    return true;
}

/* A new object of the list's type. None for the few types that C cannot easily make, whose lists
 * lie between others that we do try. */
static PyObject *make_one(FreeListKind kind, PyObject *list, PyObject *tuple, PyObject *range)
{
    switch (kind) {
    case LISTS: return PyList_New(0);
    case DICTS: return PyDict_New();
    case SLICES: return PySlice_New(NULL, NULL, NULL);
    case CONTEXTS: return PyContext_New();
    case FLOATS: return PyFloat_FromDouble(0.5);
    case DICT_KEYS: return Py_BuildValue("{sO}", "key", Py_None);
#if PY_VERSION_HEX >= 0x030E0000
    case LIST_ITERATORS: return PyObject_GetIter(list);
    case TUPLE_ITERATORS: return PyObject_GetIter(tuple);
    case METHODS: return PyMethod_New(list, list);
    case BUILT_IN_METHODS: return PyObject_GetAttrString(list, "append");
    case INTS: return PyLong_FromLong(1 << 20);
    case RANGES: return PyObject_CallFunction((PyObject *)&PyRange_Type, "i", 1);
    case RANGE_ITERATORS: return PyObject_GetIter(range);
#endif
#if PY_VERSION_HEX >= 0x030F0000
    case COMPLEXES: return PyComplex_FromDoubles(0.5, 0.5);
#endif
    default: return kind < LISTS ? PyTuple_New(kind - TUPLES + 1) : Py_NewRef(Py_None);
    }
}

/* Whether an object that dies becomes the newest entry there, and the count rises by one. */
static bool takes(FreeList list, FreeListKind kind, PyObject *object)
{
    if (object == NULL || object == Py_None)
        return object != NULL;
    void *block = kind == DICT_KEYS ? (void *)((PyDictObject *)object)->ma_keys : object;
    FreeListCount before = *list.count;
    Py_DECREF(object);
    bool is_counted = list.link == ONLY_ONE || *list.count == before + 1;
    return is_counted && (list.link != IN_ARRAY || *list.count <= 80) &&
           newest_entry(list) == block;
}

static bool search(PyThreadState *thread)
{
    for (ptrdiff_t tries = 0; tries <= FARTHEST_MOVE / 4; tries++) {
        moved_by = (tries + 1) / 2 * (tries % 2 ? 8 : -8);
        if (takes(list_of(thread, FLOATS), FLOATS, PyFloat_FromDouble(0.5)))
            return true;
    }
    return false;
}

bool free_lists_find(void)
{
    static enum { UNTRIED, FOUND, NOT_FOUND } result;
    if (result != UNTRIED || !thread_is_of_main_interpreter())
        return result == FOUND && thread_is_of_main_interpreter();
    PyThreadState *thread = PyThreadState_Get();
    PyObject *list = PyList_New(0), *tuple = PyTuple_Pack(1, Py_None),
             *range = PyObject_CallFunction((PyObject *)&PyRange_Type, "i", 1);
    bool is_proven = list && tuple && range && search(thread);
    for (FreeListKind kind = 0; is_proven && kind < FREE_LIST_COUNT; kind++) {
        /* Python has a list for the longest tuples, but from 3.11 to 3.13 never takes from it. */
        if (kind != LISTS - 1)
            is_proven = takes(list_of(thread, kind), kind, make_one(kind, list, tuple, range));
    }
    Py_XDECREF(list);
    Py_XDECREF(tuple);
    Py_XDECREF(range);
    PyErr_Clear();
    for (FreeListKind kind = 0; is_proven && !THREADS_HAVE_FREE_LISTS && kind < FREE_LIST_COUNT;
         kind++)
        free_lists[kind] = list_of(thread, kind);
    result = is_proven ? FOUND : NOT_FOUND;
    return is_proven;
}
