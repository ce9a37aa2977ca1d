#include "bindings/bindings.h"

#include "bindings/stand_ins.h"
#include "cpython/recursion.h"
#include "process/disk_limit.h"
#include "process/ending.h"
#include "process/gc_deferral.h"
#include "system/bindings.h"
#include "system/files.h"
#include "system/launch.h"
#include "system/system.h"

static PyObject *at_program_end, *real_exit, *real_shutdown, *real_register, *real_clear, *real_run;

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
    int first_process;
    if (!PyArg_ParseTuple(arguments, "OO!O!i", &object, &PyList_Type, &command, &PyList_Type,
                          &environment, &first_process))
        return NULL;
    Recorder *recorder = recorder_of(object);
    char **words = recorder ? copy_strings(command) : NULL;
    char **variables = words ? copy_strings(environment) : NULL;
    if (variables == NULL || PyErr_Occurred())
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    Py_INCREF(object);
    ending_arrange(recorder, words, variables, first_process);
    /* After Ctrl-C, Python shuts down and then dies of the signal, without calling `exit`. */
    Py_AtExit(ending_finish);
    Py_RETURN_NONE;
}

static PyObject *ending_is_arranged(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(at_program_end != NULL);
}

/* Keeps any exception that is on its way out. */
void end_program(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    countdown_pause();
    system_stop_answering();
    recursion_lend(200); /* The program may be at its limit. */
    WriteGuard guard;
    launch_begin_writing(&guard, BLOCK_WRITE_SIGNALS);
    PyObject *result = PyObject_CallNoArgs(at_program_end);
    launch_end_writing(&guard);
    recursion_lend(-200);
    countdown_unpause();
    Py_XDECREF(result);
    PyErr_Clear();
    PyErr_Restore(type, value, traceback);
}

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

int stand_in(PyObject *module, PyMethodDef *method, PyObject **real)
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

/* The program may also run the handlers itself, and go on. */
static PyObject *end_at_exit(PyObject *module, PyObject *unused)
{
    if (real_shutdown == NULL && PyEval_GetGlobals() == NULL)
        end_program();
    Py_RETURN_NONE;
}

/* The program ends after its threads and before its `atexit` handlers, a moment that has no public
 * hook. Python then calls `threading._shutdown`; but `threading` is slow to import, so where it
 * is not loaded we keep a handler of our own registered last, which makes it the first to run. */
static int watch_for_end(PyObject *atexit)
{
    static PyMethodDef shutdown_method = {"_shutdown", shut_down_then_end, METH_NOARGS, NULL};
    static PyMethodDef handler_method = {"end_profile", end_at_exit, METH_NOARGS, NULL};
    static PyObject *handler;
    if (real_shutdown != NULL)
        return 0;
    PyObject *result = handler ? PyObject_CallMethod(atexit, "unregister", "O", handler)
                               : Py_XNewRef(handler = PyCFunction_New(&handler_method, NULL));
    if (result == NULL)
        return -1;
    PyObject *threading = PyDict_GetItemString(PyImport_GetModuleDict(), "threading");
    Py_DECREF(result);
    if (threading && PyModule_Check(threading) && PyObject_HasAttrString(threading, "_shutdown"))
        return stand_in(threading, &shutdown_method, &real_shutdown);
    result = PyObject_CallOneArg(real_register, handler);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *then_watch(PyObject *atexit, PyObject *result)
{
    if (result != NULL && watch_for_end(atexit) < 0)
        PyErr_Clear();
    return result;
}

static PyObject *register_then_watch(PyObject *atexit, PyObject *arguments, PyObject *keywords)
{
    return then_watch(atexit, PyObject_Call(real_register, arguments, keywords));
}

static PyObject *clear_then_watch(PyObject *atexit, PyObject *unused)
{
    return then_watch(atexit, PyObject_CallNoArgs(real_clear));
}

static PyObject *run_then_watch(PyObject *atexit, PyObject *unused)
{
    return then_watch(atexit, PyObject_CallNoArgs(real_run));
}

static PyObject *call_at_program_end(PyObject *module, PyObject *arguments)
{
    static PyMethodDef exit_method = WITH_KEYWORDS("_exit", exit_after_finishing);
    static PyMethodDef register_method = WITH_KEYWORDS("register", register_then_watch);
    static PyMethodDef clear_method = {"_clear", clear_then_watch, METH_NOARGS, NULL};
    static PyMethodDef run_method = {"_run_exitfuncs", run_then_watch, METH_NOARGS, NULL};
    PyObject *function, *os, *signal, *atexit;
    if (!PyArg_ParseTuple(arguments, "OOOO", &function, &os, &signal, &atexit))
        return NULL;
    at_program_end = Py_NewRef(function);
    if (stand_in(os, &exit_method, &real_exit) < 0 || system_add_stand_ins(os, signal) < 0 ||
        stand_in(atexit, &register_method, &real_register) < 0 ||
        stand_in(atexit, &clear_method, &real_clear) < 0 ||
        stand_in(atexit, &run_method, &real_run) < 0 || watch_for_end(atexit) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *dump(PyObject *module, PyObject *path)
{
    const char *text = PyBytes_AsString(path);
    if (text == NULL)
        return NULL;
    int status;
    WITH_COLLECTIONS_AND_NO_GIL(status = ending_dump(text));
    return PyLong_FromLong(status);
}

static PyObject *make_room(PyObject *module, PyObject *arguments)
{
    const char *stem;
    unsigned long long limit;
    int with_other_runs;
    if (!PyArg_ParseTuple(arguments, "yKp", &stem, &limit, &with_other_runs))
        return NULL;
    disk_make_room(stem, limit, with_other_runs ? DISK_OTHER_RUNS : 0);
    Py_RETURN_NONE;
}

static PyObject *is_in_use(PyObject *module, PyObject *path)
{
    const char *text = PyBytes_AsString(path);
    char first;
    return text ? PyBool_FromLong(file_read_unused(text, 0, &first, 1) == EWOULDBLOCK) : NULL;
}

static PyObject *say(PyObject *module, PyObject *line)
{
    const char *text = PyBytes_AsString(line);
    if (text == NULL)
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    launch_say(text);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

int bind_process(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"arrange_ending", arrange_ending, METH_VARARGS, NULL},
        {"ending_is_arranged", ending_is_arranged, METH_NOARGS, NULL},
        {"call_at_program_end", call_at_program_end, METH_VARARGS, NULL},
        {"make_room", make_room, METH_VARARGS, NULL},
        {"dump", dump, METH_O, NULL},
        {"is_in_use", is_in_use, METH_O, NULL},
        {"say", say, METH_O, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
