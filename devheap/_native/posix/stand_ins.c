#include "posix/posix.h"

#include <sys/stat.h>
#include <unistd.h>

#include "bindings/stand_ins.h"
#include "process/ending.h"
#include "system/launch.h"

static PyObject *real_signal, *real_execv, *real_execve;

/* `os.execvp` tries each folder of the path in turn, and a program may go on after a failure. */
static bool exec_will_work(PyObject *arguments)
{
    PyObject *path = NULL;
    if (PyTuple_GET_SIZE(arguments) < 2 || PySequence_Size(PyTuple_GET_ITEM(arguments, 1)) < 1) {
        PyErr_Clear();
        return false;
    }
    PyObject *first = PyTuple_GET_ITEM(arguments, 0);
    struct stat file;
    bool works =
        PyLong_Check(first) ||
        (PyUnicode_FSConverter(first, &path) && stat(PyBytes_AS_STRING(path), &file) == 0 &&
         S_ISREG(file.st_mode) && access(PyBytes_AS_STRING(path), X_OK) == 0);
    Py_XDECREF(path);
    PyErr_Clear();
    return works;
}

static PyObject *finish_then_exec(PyObject *real, PyObject *arguments, PyObject *keywords)
{
    if (!exec_will_work(arguments))
        return PyObject_Call(real, arguments, keywords);
    end_program();
    ending_finish_before_exec();
    PyObject *result = PyObject_Call(real, arguments, keywords);
    launch_say("devheap: the profile was finished for an exec that failed; the program runs on\n");
    return result;
}

static PyObject *execv_after_finishing(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    return finish_then_exec(real_execv, arguments, keywords);
}

static PyObject *execve_after_finishing(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    return finish_then_exec(real_execve, arguments, keywords);
}

static PyObject *set_handler_then_watch(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    PyObject *result = PyObject_Call(real_signal, arguments, keywords);
    ending_watch_signals();
    return result;
}

int posix_add_stand_ins(PyObject *os, PyObject *signal)
{
    static PyMethodDef signal_method = WITH_KEYWORDS("signal", set_handler_then_watch);
    static PyMethodDef execv_method = WITH_KEYWORDS("execv", execv_after_finishing);
    static PyMethodDef execve_method = WITH_KEYWORDS("execve", execve_after_finishing);
    if (stand_in(os, &execv_method, &real_execv) < 0 ||
        stand_in(os, &execve_method, &real_execve) < 0)
        return -1;
    return stand_in(signal, &signal_method, &real_signal);
}
