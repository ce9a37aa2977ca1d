#include "cpython/internals.h"

#include "cpython/free_lists.h"

#include "cpython/deallocators.h"
#include "cpython/stack.h"
#include "cpython/threads.h"

static bool are_off;

#if PY_VERSION_HEX >= 0x030E0000

/* A list whose size is -1 takes nothing. */
static void set_list(struct _Py_freelist *list, bool is_on, freefunc free_entry)
{
    for (void *entry; !is_on && (entry = list->freelist) != NULL; list->size--) {
        list->freelist = *(void **)entry;
        free_entry(entry);
    }
    if (list->freelist == NULL)
        list->size = is_on ? 0 : -1;
}

static void free_object(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    type->tp_free(object);
    Py_DECREF(type);
}

static struct _Py_freelists *lists_of(PyThreadState *thread)
{
#ifdef Py_GIL_DISABLED
    return &((_PyThreadStateImpl *)thread)->freelists;
#else
    return &thread->interp->object_state.freelists;
#endif
}

/* The lists that are left alone hold scratch space, which no program keeps. */
static void set_lists(PyThreadState *thread, bool are_on)
{
    struct _Py_freelists *all = lists_of(thread);
    struct _Py_freelist *of_objects[] = {
        &all->floats, &all->ints, &all->lists, &all->list_iters, &all->tuple_iters, &all->dicts,
        &all->slices, &all->ranges, &all->range_iters, &all->contexts, &all->async_gens,
        &all->async_gen_asends, &all->futureiters, &all->pycfunctionobject, &all->pycmethodobject,
        &all->pymethodobjects,
#if PY_VERSION_HEX >= 0x030F0000
        &all->complexes,
#endif
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(of_objects); i++)
        set_list(of_objects[i], are_on, free_object);
    for (size_t i = 0; i < PyTuple_MAXSAVESIZE; i++)
        set_list(&all->tuples[i], are_on, free_object);
    set_list(&all->dictkeys, are_on, PyMem_Free);
}

static bool lists_are_empty(PyThreadState *thread)
{
    struct _Py_freelists *all = lists_of(thread);
    return all->floats.size < 0 && all->tuples[0].size < 0 && all->lists.size < 0 &&
           all->dicts.size < 0 && all->dictkeys.size < 0;
}

#else

/* Floats and tuples are chained. An empty chain whose count says that it is full takes nothing. */
static void set_floats(PyFloatObject **chain, int *count, bool are_on)
{
    for (PyFloatObject *entry; !are_on && (entry = *chain) != NULL;) {
        *chain = (PyFloatObject *)Py_TYPE(entry);
        PyObject_Free(entry);
    }
    if (*chain == NULL && *count >= 0)
        *count = are_on ? 0 : PyFloat_MAXFREELIST;
}

static void set_tuples(PyTupleObject *chains[], int counts[], bool are_on)
{
    for (int i = 0; i < PyTuple_NFREELISTS; i++) {
        for (PyTupleObject *entry; !are_on && (entry = chains[i]) != NULL;) {
            chains[i] = (PyTupleObject *)entry->ob_item[0];
            PyObject_GC_Del(entry);
        }
        if (chains[i] == NULL && counts[i] >= 0)
            counts[i] = are_on ? 0 : PyTuple_MAXFREELIST;
    }
}

#if PY_VERSION_HEX >= 0x030D0000

static struct _Py_object_freelists *lists_of(PyThreadState *thread)
{
#ifdef Py_GIL_DISABLED
    return &((_PyThreadStateImpl *)thread)->freelists;
#else
    return &thread->interp->object_state.freelists;
#endif
}

/* A list whose count is -1 takes nothing. */
#define SET_ARRAY(list, free_entry)                                                                \
    while (!are_on && (list).numfree > 0)                                                          \
        free_entry((list).items[--(list).numfree]);                                                \
    if ((list).numfree <= 0)                                                                       \
    (list).numfree = are_on ? 0 : -1

static void set_lists(PyThreadState *thread, bool are_on)
{
    struct _Py_object_freelists *all = lists_of(thread);
    set_floats(&all->floats.items, &all->floats.numfree, are_on);
    set_tuples(all->tuples.items, all->tuples.numfree, are_on);
    SET_ARRAY(all->lists, PyObject_GC_Del);
    SET_ARRAY(all->dicts, PyObject_GC_Del);
    SET_ARRAY(all->dictkeys, PyMem_Free);
    SET_ARRAY(all->async_gen_asends, PyObject_GC_Del);
    for (PyContext *entry; !are_on && all->contexts.numfree > 0; all->contexts.numfree--) {
        entry = all->contexts.items;
        all->contexts.items = (PyContext *)entry->ctx_weakreflist;
        PyObject_GC_Del(entry);
    }
    if (all->contexts.numfree <= 0)
        all->contexts.numfree = are_on ? 0 : -1;
}

static bool lists_are_empty(PyThreadState *thread)
{
    struct _Py_object_freelists *all = lists_of(thread);
    return all->floats.numfree == PyFloat_MAXFREELIST && all->floats.items == NULL &&
           all->tuples.items[0] == NULL && all->lists.numfree < 0 && all->dicts.numfree < 0 &&
           all->dictkeys.numfree < 0;
}

#else

static const int NONE = 0;
const int *recycled_keys_count = &NONE;

/* The other lists have no state in which they take nothing; see deallocators.c. */
static void set_lists(PyThreadState *thread, bool are_on)
{
    PyInterpreterState *all = thread->interp;
    set_floats(&all->float_state.free_list, &all->float_state.numfree, are_on);
    set_tuples(all->tuple.free_list, all->tuple.numfree, are_on);
    recycled_keys_count = are_on ? &NONE : &all->dict_state.keys_numfree;
}

static bool lists_are_empty(PyThreadState *thread)
{
    PyInterpreterState *all = thread->interp;
    deallocators_free_keys(all);
    return all->float_state.numfree == PyFloat_MAXFREELIST && all->float_state.free_list == NULL &&
           all->tuple.free_list[0] == NULL && all->list.numfree == 0 &&
           all->dict_state.numfree == 0;
}

#endif
#endif

/* A subinterpreter may have an allocator of its own, and may be gone when the last sampler
 * stops. */
static PyThreadState *thread_of_main_interpreter(void)
{
    return thread_is_of_main_interpreter() ? PyThreadState_Get() : NULL;
}

bool free_lists_keep_off(void)
{
    PyThreadState *thread = are_off ? thread_of_main_interpreter() : NULL;
    if (thread == NULL || lists_are_empty(thread))
        return false;
    set_lists(thread, false);
    return true;
}

static void set_lists_of_all_threads(PyThreadState *own, bool are_on)
{
    python_threads_stop();
    are_off = !are_on;
#if THREADS_HAVE_FREE_LISTS
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(own->interp); thread != NULL;
         thread = thread->next) {
        if (!thread->_status.finalizing)
            set_lists(thread, are_on);
    }
#else
    set_lists(own, are_on);
#endif
    python_threads_resume();
}

bool free_lists_turn_off(void)
{
    PyThreadState *own = thread_of_main_interpreter();
    if (own == NULL)
        return false;
    deallocators_replace(own->interp);
    if (are_off)
        set_lists(own, false);
    else
        set_lists_of_all_threads(own, false);
    Py_XDECREF(Py_BuildValue("([{sd}])", "key", 0.5));
    PyErr_Clear();
    return lists_are_empty(own);
}

void free_lists_turn_on(void)
{
    PyThreadState *own = thread_of_main_interpreter();
    if (!are_off || own == NULL)
        return;
    deallocators_restore();
    set_lists_of_all_threads(own, true);
}
