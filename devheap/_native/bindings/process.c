#include "bindings/bindings.h"

#include "process/alarm.h"
#include "process/ending.h"

static PyObject *at_program_end, *real_exit, *real_shutdown, *real_signal;

/* A copy, because the finisher may run after Python has shut down. */
static char **copy_strings(PyObject *list)
{
    char **strings = calloc((size_t)PyList_GET_SIZE(list) + 1, sizeof *strings);
    for (Py_ssize_t i = 0; strings != NULL && i < PyList_GET_SIZE(list); i++) {
        const char *text = PyBytes_AsString(PyList_GET_ITEM(list, i));
        if (text == NULL || (strings[i] = strdup(text)) == NULL)
            break;
    }
    return strings;
}

static PyObject *arrange_ending(PyObject *module, PyObject *arguments)
{
    PyObject *object, *command, *environment;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &object, &PyList_Type, &command, &PyList_Type,
                          &environment))
        return NULL;
    Recorder *recorder = recorder_of(object);
    char **words = recorder ? copy_strings(command) : NULL;
    char **variables = words ? copy_strings(environment) : NULL;
    if (variables == NULL || PyErr_Occurred())
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    Py_INCREF(object);
    ending_arrange(recorder, words, variables);
    /* After Ctrl-C, Python shuts down and then dies of the signal, without calling `exit`. */
    Py_AtExit(ending_finish);
    Py_RETURN_NONE;
}

static PyObject *ending_is_arranged(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(at_program_end != NULL);
}

/* Keeps any exception that is on its way out. */
static void end_program(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    countdown_pause();
    PyObject *result = PyObject_CallNoArgs(at_program_end);
    countdown_unpause();
    Py_XDECREF(result);
    PyErr_Clear();
    PyErr_Restore(type, value, traceback);
}

/* These stand-ins are in C so that no frame of ours shows in a traceback. */
static PyObject *exit_after_finishing(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    int status;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "i:_exit", (char *[]){"status", NULL},
                                     &status))
        return NULL;
    end_program();
    ending_finish();
    return PyObject_CallFunction(real_exit, "i", status);
}

static PyObject *shut_down_then_end(PyObject *module, PyObject *unused)
{
    PyObject *result = PyObject_CallNoArgs(real_shutdown);
    end_program();
    return result;
}

static PyObject *set_handler_then_watch(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    PyObject *result = PyObject_Call(real_signal, arguments, keywords);
    ending_watch_signals();
    return result;
}

static int stand_in(PyObject *module, PyMethodDef *method, PyObject **real)
{
    PyObject *name = PyModule_GetNameObject(module);
    /* As a function of that module, it pickles as the real one does. */
    PyObject *function = name ? PyCFunction_NewEx(method, module, name) : NULL;
    *real = function ? PyObject_GetAttrString(module, method->ml_name) : NULL;
    if (*real && PyCFunction_Check(*real))
        method->ml_doc = ((PyCFunctionObject *)*real)->m_ml->ml_doc;
    int result = *real ? PyObject_SetAttrString(module, method->ml_name, function) : -1;
    Py_XDECREF(name);
    Py_XDECREF(function);
    return result;
}

static PyObject *call_at_program_end(PyObject *module, PyObject *arguments)
{
    static PyMethodDef exit_method = {"_exit", (PyCFunction)(void (*)(void))exit_after_finishing,
                                      METH_VARARGS | METH_KEYWORDS, NULL};
    static PyMethodDef signal_method = {"signal", (PyCFunction)(void (*)(void))set_handler_then_watch,
                                        METH_VARARGS | METH_KEYWORDS, NULL};
    static PyMethodDef shutdown_method = {"_shutdown", shut_down_then_end, METH_NOARGS, NULL};
    PyObject *function, *posix, *signal, *threading;
    if (!PyArg_ParseTuple(arguments, "OOOO", &function, &posix, &signal, &threading))
        return NULL;
    at_program_end = Py_NewRef(function);
    if (stand_in(posix, &exit_method, &real_exit) < 0 ||
        stand_in(signal, &signal_method, &real_signal) < 0 ||
        stand_in(threading, &shutdown_method, &real_shutdown) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *dump(PyObject *module, PyObject *path)
{
    const char *text = PyBytes_AsString(path);
    if (text == NULL)
        return NULL;
    int status;
    Py_BEGIN_ALLOW_THREADS
    status = ending_dump(text);
    Py_END_ALLOW_THREADS
    return PyLong_FromLong(status);
}

static PyObject *set_up_alarm(PyObject *module, PyObject *arguments)
{
    int signal_number;
    if (!PyArg_ParseTuple(arguments, "i", &signal_number))
        return NULL;
    alarm_set_up(signal_number);
    Py_RETURN_NONE;
}

static PyObject *ring_alarm(PyObject *module, PyObject *unused)
{
    alarm_ring();
    Py_RETURN_NONE;
}

static PyObject *wait_for_alarm(PyObject *module, PyObject *arguments)
{
    double seconds;
    if (!PyArg_ParseTuple(arguments, "d", &seconds))
        return NULL;
    bool rung;
    Py_BEGIN_ALLOW_THREADS
    rung = alarm_wait(seconds);
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(rung);
}

int bind_process(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"arrange_ending", arrange_ending, METH_VARARGS, NULL},
        {"ending_is_arranged", ending_is_arranged, METH_NOARGS, NULL},
        {"call_at_program_end", call_at_program_end, METH_VARARGS, NULL},
        {"dump", dump, METH_O, NULL},
        {"set_up_alarm", set_up_alarm, METH_VARARGS, NULL},
        {"ring_alarm", ring_alarm, METH_NOARGS, NULL},
        {"wait_for_alarm", wait_for_alarm, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
