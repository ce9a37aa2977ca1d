/* Runs our Python code beside the program's, without the program noticing. */
#include "bindings/bindings.h"

#include "process/gc_deferral.h"
#include "system/bindings.h"
#include "system/system.h"

static PyObject *call_deferring_gc(PyObject *module, PyObject *function)
{
    bool deferred = gc_defer(true);
    PyObject *result = PyObject_CallNoArgs(function);
    gc_defer(deferred);
    return result;
}

void call_on_own_thread(PyObject *function, bool drops_reference)
{
    if (python_is_shutting_down())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(call_deferring_gc(NULL, function));
    PyErr_Clear();
    if (drops_reference)
        Py_DECREF(function);
    PyGILState_Release(state);
}

static void call_and_drop(void *function)
{
    call_on_own_thread(function, true);
}

static PyObject *start_own_thread(PyObject *module, PyObject *function)
{
    if (system_start_own_thread(call_and_drop, Py_NewRef(function)))
        Py_RETURN_NONE;
    Py_DECREF(function);
    return PyErr_Format(PyExc_RuntimeError, "cannot start a thread");
}

static PyObject *nap(PyObject *module, PyObject *seconds)
{
    long microseconds = (long)(PyFloat_AsDouble(seconds) * 1e6);
    if (PyErr_Occurred())
        return NULL;
    WITH_COLLECTIONS_AND_NO_GIL(system_nap(microseconds));
    Py_RETURN_NONE;
}

static PyObject *stop_deferring_gc_after_fork(PyObject *module, PyObject *unused)
{
    gc_deferral_reset_after_fork();
    Py_RETURN_NONE;
}

int bind_threads(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"call_deferring_gc", call_deferring_gc, METH_O, NULL},
        {"start_own_thread", start_own_thread, METH_O, NULL},
        {"nap", nap, METH_O, NULL},
        {"stop_deferring_gc_after_fork", stop_deferring_gc_after_fork, METH_NOARGS, NULL},
        {0},
    };
    return gc_deferral_set_up() ? PyModule_AddFunctions(module, functions) : -1;
}
