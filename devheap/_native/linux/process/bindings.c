/* Dumps, on request and by the clock, and forks beside the threads that write them. */
#include "posix/posix.h"

#include <fcntl.h>
#include <pty.h>

#include "bindings/stand_ins.h"
#include "linux/cpu/bindings.h"
#include "linux/process/alarm.h"
#include "linux/process/doorbell.h"
#include "linux/process/hiding.h"
#include "linux/process/own_threads.h"
#include "linux/system.h"
#include "process/gc_deferral.h"
#include "system/bindings.h"

static PyObject *answer_requests, *real_fork, *real_forkpty;

static void answer_on_this_thread(void)
{
    call_on_own_thread(answer_requests, false);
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

void system_stop_answering(void)
{
    doorbell_remove();
}

bool system_start_own_thread(void (*work)(void *), void *context)
{
    return own_thread_start(work, context);
}

static PyObject *set_up_alarm(PyObject *module, PyObject *arguments)
{
    int signal_number;
    if (!PyArg_ParseTuple(arguments, "i", &signal_number))
        return NULL;
    alarm_set_up(signal_number);
    Py_RETURN_NONE;
}

static PyObject *end_alarm(PyObject *module, PyObject *unused)
{
    alarm_end();
    Py_RETURN_NONE;
}

static PyObject *wait_for_alarm(PyObject *module, PyObject *arguments)
{
    double seconds;
    int may_be_left_alone;
    if (!PyArg_ParseTuple(arguments, "dp", &seconds, &may_be_left_alone))
        return NULL;
    AlarmCause cause;
    WITH_COLLECTIONS_AND_NO_GIL(cause = alarm_wait(seconds, may_be_left_alone));
    return PyUnicode_FromString((const char *[]){"time", "signal", "end"}[cause]);
}

/* From 3.12, Python warns of a fork in a process that has a second thread. Where the other
 * threads are all ours, this does what `os.fork` or `os.forkpty` does, without the warning. */
static PyObject *fork_without_warning(PyObject *real, bool with_terminal)
{
    unsigned ours = PY_VERSION_HEX >= 0x030C0000 ? own_threads_count() : 0;
    if (ours == 0 || system_thread_count() > ours + 1 || python_is_shutting_down())
        return PyObject_CallNoArgs(real);
    if (PySys_Audit(with_terminal ? "os.forkpty" : "os.fork", NULL) < 0)
        return NULL;
    PyOS_BeforeFork();
    int terminal = -1;
    int pid = with_terminal ? forkpty(&terminal, NULL, NULL, NULL) : fork(), error = errno;
    if (pid == 0)
        PyOS_AfterFork_Child();
    else
        PyOS_AfterFork_Parent();
    errno = error;
    if (pid < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    if (PY_VERSION_HEX >= 0x030F0000 && pid > 0 && with_terminal)
        fcntl(terminal, F_SETFD, FD_CLOEXEC);
    return with_terminal ? Py_BuildValue("ii", pid, terminal) : PyLong_FromLong(pid);
}

static PyObject *fork_quietly(PyObject *module, PyObject *unused)
{
    return fork_without_warning(real_fork, false);
}

static PyObject *forkpty_quietly(PyObject *module, PyObject *unused)
{
    return fork_without_warning(real_forkpty, true);
}

int system_add_stand_ins(PyObject *os, PyObject *signal)
{
    static PyMethodDef fork_method = {"fork", fork_quietly, METH_NOARGS, NULL};
    static PyMethodDef forkpty_method = {"forkpty", forkpty_quietly, METH_NOARGS, NULL};
    if (stand_in(os, &fork_method, &real_fork) < 0 ||
        stand_in(os, &forkpty_method, &real_forkpty) < 0)
        return -1;
    return posix_add_stand_ins(os, signal);
}

int bind_system(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"set_doorbell", set_doorbell, METH_O, NULL},
        {"set_up_alarm", set_up_alarm, METH_VARARGS, NULL},
        {"end_alarm", end_alarm, METH_NOARGS, NULL},
        {"wait_for_alarm", wait_for_alarm, METH_VARARGS, NULL},
        {0},
    };
    if (bind_cpu(module) < 0 || bind_trace(module) < 0 ||
        PyModule_AddStringConstant(module, "SYSTEM", "linux") < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
