#include "cpython/internals.h"

#include "cpython/deallocators.h"

#if PY_VERSION_HEX >= 0x030E0000

void deallocators_replace(PyInterpreterState *interpreter) {}
void deallocators_restore(void) {}

#else

enum { SLICE, LIST, TUPLE, DICT, CONTEXT, ASEND, TYPE_COUNT };

/* Never cleared, because a subclass that was made meanwhile has inherited our function. */
static destructor originals[TYPE_COUNT];

/* The one slice that is cached goes to the next that is made, and we never put one back. */
static void free_slice(PyObject *object)
{
    PySliceObject *slice = (PySliceObject *)object;
    if (_PyObject_GC_IS_TRACKED(object))
        _PyObject_GC_UNTRACK(object);
    Py_DECREF(slice->step);
    Py_DECREF(slice->start);
    Py_DECREF(slice->stop);
    PyObject_GC_Del(slice);
}

#if PY_VERSION_HEX >= 0x030D0000

static void empty_lists(PyInterpreterState *interpreter) {}

#else

#if PY_VERSION_HEX >= 0x030C0000
#define trash_delete_nesting trash.delete_nesting
#define trash_delete_later trash.delete_later
#endif

/* The depth at which Python puts off freeing a nest's inner containers. */
enum { TRASHCAN_DEPTH = 50 };

typedef void (*FreeObject)(PyObject *, PyInterpreterState *);

/* `PyObject_GC_Del`, for an untracked object that has only the collector's header before it. */
static inline void free_container(void *object, PyInterpreterState *interpreter)
{
    int *young_count = &interpreter->gc.generations[0].count;
    if (*young_count > 0)
        --*young_count;
    PyObject_Free(_Py_AS_GC((PyObject *)object));
}

/* Python's trashcan keeps a deep nest from overflowing the C stack. It works only for the function
 * that is in the type's slot, which is now `slot`, so we take over its counting. */
static inline __attribute__((always_inline)) void
with_trashcan(PyThreadState *thread, PyObject *object, destructor slot, FreeObject free_object)
{
    if (thread->trash_delete_nesting >= TRASHCAN_DEPTH) {
        PyObject_GC_UnTrack(object);
        Py_TRASHCAN_BEGIN(object, slot)
        free_object(object, thread->interp);
        Py_TRASHCAN_END
    } else {
        thread->trash_delete_nesting++;
        free_object(object, thread->interp);
        if (thread->trash_delete_later == NULL)
            thread->trash_delete_nesting--;
        else
            _PyTrash_end(thread);
    }
}

static inline void free_list_and_items(PyObject *object, PyInterpreterState *interpreter)
{
    PyObject **items = ((PyListObject *)object)->ob_item;
    if (_PyObject_GC_IS_TRACKED(object))
        _PyObject_GC_UNTRACK(object);
    if (items != NULL) {
        for (Py_ssize_t i = Py_SIZE(object); i-- > 0;)
            Py_XDECREF(items[i]);
        PyMem_Free(items);
    }
    free_container(object, interpreter);
}

static inline void free_tuple_and_items(PyObject *object, PyInterpreterState *interpreter)
{
    if (_PyObject_GC_IS_TRACKED(object))
        _PyObject_GC_UNTRACK(object);
    for (Py_ssize_t i = Py_SIZE(object); i-- > 0;)
        Py_XDECREF(((PyTupleObject *)object)->ob_item[i]);
    free_container(object, interpreter);
}

/* An instance of a subclass is never recycled. One that inherited our function still needs the
 * trashcan, which the original would now skip. */
static __attribute__((noinline)) void free_other(PyObject *object, destructor slot, int type)
{
    PyObject_GC_UnTrack(object);
    Py_TRASHCAN_BEGIN(object, slot)
    originals[type](object);
    Py_TRASHCAN_END
}

static void free_list(PyObject *object)
{
    if (PyList_CheckExact(object))
        with_trashcan(_PyThreadState_GET(), object, free_list, free_list_and_items);
    else
        free_other(object, free_list, LIST);
}

/* The tuples' lists can be closed. This is here to win back some of what that costs. */
static void free_tuple(PyObject *object)
{
    if (PyTuple_CheckExact(object) && Py_SIZE(object) > 0)
        with_trashcan(_PyThreadState_GET(), object, free_tuple, free_tuple_and_items);
    else
        free_other(object, free_tuple, TUPLE);
}

#define EMPTY_ARRAY(entries, count, free_entry)                                                    \
    while ((count) > 0)                                                                            \
    free_entry((entries)[--(count)])

inline void deallocators_free_keys(PyInterpreterState *interpreter)
{
    struct _Py_dict_state *state = &interpreter->dict_state;
    EMPTY_ARRAY(state->keys_free_list, state->keys_numfree, PyObject_Free);
}

static inline void empty_dicts(PyInterpreterState *interpreter)
{
    for (struct _Py_dict_state *state = &interpreter->dict_state; state->numfree > 0;)
        free_container(state->free_list[--state->numfree], interpreter);
    deallocators_free_keys(interpreter);
}

static inline void free_dict_and_items(PyObject *object, PyInterpreterState *interpreter)
{
    originals[DICT](object);
    empty_dicts(interpreter);
}

static void free_dict(PyObject *object)
{
    PyThreadState *thread = _PyThreadState_GET();
    /* Otherwise a subclass's deallocator has done the counting. */
    if (Py_TYPE(object)->tp_dealloc == free_dict)
        with_trashcan(thread, object, free_dict, free_dict_and_items);
    else
        free_dict_and_items(object, thread->interp);
}

static void empty_contexts(PyInterpreterState *interpreter)
{
    for (struct _Py_context_state *state = &interpreter->context; state->numfree > 0;
         state->numfree--) {
        PyContext *entry = state->freelist;
        state->freelist = (PyContext *)entry->ctx_weakreflist;
        PyObject_GC_Del(entry);
    }
}

static void free_context(PyObject *object)
{
    originals[CONTEXT](object);
    empty_contexts(_PyInterpreterState_GET());
}

static void empty_asends(PyInterpreterState *interpreter)
{
    struct _Py_async_gen_state *state = &interpreter->async_gen;
    EMPTY_ARRAY(state->asend_freelist, state->asend_numfree, PyObject_GC_Del);
}

static void free_asend(PyObject *object)
{
    originals[ASEND](object);
    empty_asends(_PyInterpreterState_GET());
}

static void empty_lists(PyInterpreterState *interpreter)
{
    EMPTY_ARRAY(interpreter->list.free_list, interpreter->list.numfree, PyObject_GC_Del);
    empty_dicts(interpreter);
    empty_contexts(interpreter);
    empty_asends(interpreter);
}

#endif

static const struct {
    PyTypeObject *type;
    destructor ours;
} REPLACED[] = {
    [SLICE] = {&PySlice_Type, free_slice},
#if PY_VERSION_HEX < 0x030D0000
    [LIST] = {&PyList_Type, free_list},
    [TUPLE] = {&PyTuple_Type, free_tuple},
    [DICT] = {&PyDict_Type, free_dict},
    [CONTEXT] = {&PyContext_Type, free_context},
    [ASEND] = {&_PyAsyncGenASend_Type, free_asend},
#endif
};

/* A slot that another tool has taken since the first time is left to it. */
void deallocators_replace(PyInterpreterState *interpreter)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(REPLACED); i++) {
        PyTypeObject *type = REPLACED[i].type;
        if (originals[i] == NULL)
            originals[i] = type->tp_dealloc;
        if (type->tp_dealloc == originals[i])
            type->tp_dealloc = REPLACED[i].ours;
    }
    empty_lists(interpreter);
}

void deallocators_restore(void)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(REPLACED); i++) {
        if (REPLACED[i].type->tp_dealloc == REPLACED[i].ours)
            REPLACED[i].type->tp_dealloc = originals[i];
    }
}

#endif
