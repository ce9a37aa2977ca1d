#include "system/bindings.h"

#include "windows/win32.h"

#include "sampler/countdown.h"

typedef struct {
    void (*work)(void *), *context;
} Start;

static DWORD WINAPI run(void *argument)
{
    Start start = *(Start *)argument;
    free(argument);
    countdown_pause();
    start.work(start.context);
    return 0;
}

bool system_start_own_thread(void (*work)(void *), void *context)
{
    Start *start = malloc(sizeof *start);
    if (start == NULL)
        return false;
    *start = (Start){work, context};
    HANDLE thread = CreateThread(NULL, 0, run, start, 0, NULL);
    if (thread == NULL)
        free(start);
    return thread != NULL && CloseHandle(thread);
}

/* `os.execv` starts another process here, and there is no fork. */
int system_add_stand_ins(PyObject *os, PyObject *signal)
{
    return 0;
}

/* A job ends its processes when its last handle closes. Their own children are left out of it. */
static PyObject *end_with_this_process(PyObject *module, PyObject *number)
{
    DWORD pid = (DWORD)PyLong_AsUnsignedLong(number);
    if (PyErr_Occurred())
        return NULL;
    HANDLE job = CreateJobObjectW(NULL, NULL);
    HANDLE process = OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, FALSE, pid);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
    if (job != NULL && process != NULL &&
        SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        AssignProcessToJobObject(job, process);
    if (process != NULL)
        CloseHandle(process);
    Py_RETURN_NONE;
}

int bind_system(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"end_with_this_process", end_with_this_process, METH_O, NULL}, {0}};
    if (PyModule_AddStringConstant(module, "SYSTEM", "windows") < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
