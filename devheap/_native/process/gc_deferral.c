#include "process/gc_deferral.h"

#include "system/system.h"

/* Finite, so that collections go on even if the program saves the raised value and restores it. */
enum { MARGIN = 1000000 };

static PyObject *get_threshold, *set_threshold;
static int deferring_threads;
static long raised_threshold;
static THREAD_LOCAL bool is_deferring;
#ifdef Py_GIL_DISABLED
static PyMutex mutex;
#endif

bool gc_deferral_set_up(void)
{
    PyObject *modules = PyImport_GetModuleDict();
    bool was_imported = PyDict_GetItemString(modules, "gc") != NULL;
    PyObject *gc = set_threshold ? NULL : PyImport_ImportModule("gc");
    if (gc && !was_imported && PyDict_DelItemString(modules, "gc") < 0)
        PyErr_Clear();
    if (gc && (get_threshold = PyObject_GetAttrString(gc, "get_threshold")))
        set_threshold = PyObject_GetAttrString(gc, "set_threshold");
    Py_XDECREF(gc);
    return set_threshold != NULL;
}

/* Leaves alone a threshold of 0, which means never, and one that the program has set meanwhile. */
static void move_threshold(bool up)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *thresholds = PyObject_CallNoArgs(get_threshold);
    long now = thresholds ? PyLong_AsLong(PyTuple_GET_ITEM(thresholds, 0)) : 0;
    if (now > 0 && (up || now == raised_threshold)) {
        raised_threshold = up ? now + MARGIN : now;
        Py_XDECREF(PyObject_CallFunction(set_threshold, "l", up ? now + MARGIN : now - MARGIN));
    }
    Py_XDECREF(thresholds);
    PyErr_Restore(type, value, traceback);
}

bool gc_defer(bool defers)
{
    if (defers == is_deferring)
        return defers;
    is_deferring = defers;
#ifdef Py_GIL_DISABLED
    PyMutex_Lock(&mutex);
#else
    int was_enabled = PyGC_Disable(); /* Even reading the threshold allocates. */
#endif
    deferring_threads += defers ? 1 : -1;
    if (deferring_threads == defers)
        move_threshold(defers);
#ifdef Py_GIL_DISABLED
    PyMutex_Unlock(&mutex);
#else
    if (was_enabled)
        PyGC_Enable();
#endif
    return !defers;
}

void gc_deferral_reset_after_fork(void)
{
#ifdef Py_GIL_DISABLED
    mutex = (PyMutex){0};
#endif
    if (raised_threshold != 0)
        move_threshold(false);
    deferring_threads = is_deferring = false;
}
