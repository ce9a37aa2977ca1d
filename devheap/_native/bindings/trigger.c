/* A level that is reached is told in two ways, since neither always works. A call at the next safe
 * point is prompt, but waits for a long C call, and some builds make it only on the main thread.
 * A thread of ours can come in whenever the GIL is free. */
#include "bindings/bindings.h"

#include <stdatomic.h>

#include "cpython/recursion.h"
#include "process/gc_deferral.h"
#include "snapshot/trigger.h"
#include "system/forked_copy.h"

enum { FRAMES_NEEDED = 100 };

static PyObject *at_safe_point;
static PyThread_type_lock bell; /* Held, except while it is rung. */
static unsigned long main_thread;
static atomic_bool is_rung, is_call_due;
static atomic_ulong listener; /* The thread that waits for the bell, and watches a copy. */

static int call_now(void *unused)
{
    is_call_due = false;
    if (PyThread_get_thread_ident() == listener)
        return 0;
    countdown_pause();
    recursion_lend(FRAMES_NEEDED);
    bool deferred = gc_defer(true);
    PyObject *result = PyObject_CallNoArgs(at_safe_point);
    gc_defer(deferred);
    recursion_lend(-FRAMES_NEEDED);
    countdown_unpause();
    Py_XDECREF(result);
    /* What a signal's handler raises meanwhile belongs to the program. */
    return result ? 0 : -1;
}

static void ring(void)
{
    if (!atomic_exchange(&is_rung, true))
        PyThread_release_lock(bell);
}

/* From 3.12 any thread may make such a call, ours included, which would not stop the program. */
static bool ask_for_call(void)
{
    if (PY_VERSION_HEX >= 0x030C0000 && PyThread_get_thread_ident() == main_thread)
        return Py_AddPendingCall(call_now, NULL) == 0;
    return call_at_safe_point(call_now);
}

static void notice_level(void)
{
    if (!atomic_exchange(&is_call_due, true) && !ask_for_call())
        is_call_due = false;
    ring();
}

static PyObject *start_trigger(PyObject *module, PyObject *arguments)
{
    PyObject *object, *function;
    Recorder *recorder;
    if (!PyArg_ParseTuple(arguments, "OO", &object, &function) || !(recorder = recorder_of(object)))
        return NULL;
    /* After a fork, the old one is in the state that a lost thread left it in. */
    if ((bell = PyThread_allocate_lock()) == NULL)
        return PyErr_NoMemory();
    PyThread_acquire_lock(bell, NOWAIT_LOCK);
    is_rung = is_call_due = false;
    main_thread = PyThread_get_thread_ident();
    listener = 0;
    Py_XSETREF(at_safe_point, Py_NewRef(function));
    trigger_start(recorder, notice_level);
    Py_RETURN_NONE;
}

static PyObject *stop_trigger(PyObject *module, PyObject *unused)
{
    trigger_stop();
    ring();
    Py_RETURN_NONE;
}

static PyObject *set_trigger(PyObject *module, PyObject *arguments)
{
    unsigned long long level, fatal_level;
    int copy;
    if (!PyArg_ParseTuple(arguments, "KiK", &level, &copy, &fatal_level))
        return NULL;
    trigger_set(level, copy, fatal_level);
    if (copy && PyThread_get_thread_ident() != listener)
        ring();
    Py_RETURN_NONE;
}

static PyObject *wait_for_trigger(PyObject *module, PyObject *seconds)
{
    double wait = PyFloat_AsDouble(seconds);
    if (PyErr_Occurred())
        return NULL;
    listener = PyThread_get_thread_ident();
    PyLockStatus status;
    WITH_COLLECTIONS_AND_NO_GIL(
        status = PyThread_acquire_lock_timed(bell, wait < 0 ? -1 : (PY_TIMEOUT_T)(wait * 1e6), 0));
    if (status == PY_LOCK_ACQUIRED)
        is_rung = false;
    return PyBool_FromLong(status == PY_LOCK_ACQUIRED);
}

static PyObject *poll_copy(PyObject *module, PyObject *arguments)
{
    int pid, kills, status;
    if (!PyArg_ParseTuple(arguments, "ip", &pid, &kills))
        return NULL;
    if (kills)
        copy_kill(pid);
    return copy_has_ended(pid, &status) ? PyLong_FromLong(status) : Py_NewRef(Py_None);
}

int bind_trigger(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"start_trigger", start_trigger, METH_VARARGS, NULL},
        {"stop_trigger", stop_trigger, METH_NOARGS, NULL},
        {"set_trigger", set_trigger, METH_VARARGS, NULL},
        {"wait_for_trigger", wait_for_trigger, METH_O, NULL},
        {"poll_copy", poll_copy, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
