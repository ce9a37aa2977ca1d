#include "cpython/internals.h"

#include "cpython/threads.h"

static PyObjectArenaAllocator inner;
static void (*notice_thread)(void);

void python_threads_stop(void)
{
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    _PyEval_StopTheWorld(PyInterpreterState_Get());
#endif
}

void python_threads_resume(void)
{
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    _PyEval_StartTheWorld(PyInterpreterState_Get());
#endif
}

void python_threads_visit(void (*visit)(int thread))
{
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    python_threads_stop();
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter); thread != NULL;
         thread = thread->next) {
        if (thread->native_thread_id != 0)
            visit((int)thread->native_thread_id);
    }
    python_threads_resume();
}

static void *allocate_and_notice(void *context, size_t size)
{
    notice_thread();
    return inner.alloc(context, size);
}

/* A thread takes the memory for its frames from the arena allocator, whoever started it. */
void python_threads_watch(void (*notice)(void))
{
    if (__atomic_exchange_n(&notice_thread, notice, __ATOMIC_ACQ_REL) != NULL)
        return;
    PyObject_GetArenaAllocator(&inner);
    PyObjectArenaAllocator hooks = inner;
    hooks.alloc = allocate_and_notice;
    PyObject_SetArenaAllocator(&hooks);
}
