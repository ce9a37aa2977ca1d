/* Runs our Python code beside the program's, without the program noticing. */
#include "bindings/bindings.h"

#include "platform/system.h"
#include "process/doorbell.h"
#include "process/gc_deferral.h"
#include "process/hiding.h"
#include "process/own_threads.h"

static PyObject *answer_requests;

static PyObject *call_deferring_gc(PyObject *module, PyObject *function)
{
    bool deferred = gc_defer(true);
    PyObject *result = PyObject_CallNoArgs(function);
    gc_defer(deferred);
    return result;
}

/* Takes over the reference. NULL stands for `answer_requests`. */
static void call_on_this_thread(void *function)
{
    if (python_is_shutting_down())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(call_deferring_gc(NULL, function ? function : answer_requests));
    PyErr_Clear();
    Py_XDECREF((PyObject *)function);
    PyGILState_Release(state);
}

static void answer_on_this_thread(void)
{
    call_on_this_thread(NULL);
}

static PyObject *start_own_thread(PyObject *module, PyObject *function)
{
    if (own_thread_start(call_on_this_thread, Py_NewRef(function)))
        Py_RETURN_NONE;
    Py_DECREF(function);
    return PyErr_Format(PyExc_RuntimeError, "cannot start a thread");
}

static PyObject *set_doorbell(PyObject *module, PyObject *function)
{
    if (function == Py_None) {
        doorbell_remove();
        Py_RETURN_NONE;
    }
    answer_requests = Py_NewRef(function);
    Py_BEGIN_ALLOW_THREADS
    hiding_install();
    Py_END_ALLOW_THREADS
    doorbell_install(answer_on_this_thread);
    Py_RETURN_NONE;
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
        {"set_doorbell", set_doorbell, METH_O, NULL},
        {"nap", nap, METH_O, NULL},
        {"stop_deferring_gc_after_fork", stop_deferring_gc_after_fork, METH_NOARGS, NULL},
        {0},
    };
    return gc_deferral_set_up() ? PyModule_AddFunctions(module, functions) : -1;
}
