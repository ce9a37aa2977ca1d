#include "cpython/internals.h"

#include "cpython/stack.h"

#if PY_VERSION_HEX < 0x030D0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#define Py_IsFinalizing _Py_IsFinalizing
#endif

enum { GENERATION_COUNT = 4096 };

static uint32_t generations[GENERATION_COUNT];
static destructor free_code;
static bool detached_reads_forbidden;

static uint32_t *generation_of(const void *code)
{
    return &generations[((uintptr_t)code >> 4) % GENERATION_COUNT];
}

uint32_t stack_code_generation(const void *code)
{
    return __atomic_load_n(generation_of(code), __ATOMIC_RELAXED);
}

static void free_watched_code(PyObject *code)
{
    __atomic_fetch_add(generation_of(code), 1, __ATOMIC_RELAXED);
    free_code(code);
}

/* Code watchers came only in 3.12, and serve one interpreter each. */
void stack_watch_code(void)
{
    if (free_code == NULL) {
        free_code = PyCode_Type.tp_dealloc;
        PyCode_Type.tp_dealloc = free_watched_code;
    }
}

void stack_forbid_detached_reads(void)
{
    detached_reads_forbidden = true;
}

static PyThreadState *attached_thread(void)
{
    PyThreadState *thread = PyThreadState_GetUnchecked();
#if PY_VERSION_HEX < 0x030C0000
    /* Here the current thread state is the GIL holder's, whichever thread asks. */
    if (thread != PyGILState_GetThisThreadState())
        return NULL;
#endif
    return thread;
}

bool thread_is_attached(void)
{
    return attached_thread() != NULL;
}

int stack_read(Site *sites, int capacity)
{
    PyThreadState *thread = attached_thread();
    if (thread == NULL) {
        if (detached_reads_forbidden || Py_IsFinalizing())
            return 0;
        if ((thread = PyGILState_GetThisThreadState()) == NULL)
            return NOT_A_PYTHON_THREAD;
    }
    int count = 0;
    for (_PyInterpreterFrame *frame = top_frame(thread); frame && count < capacity;
         frame = frame->previous) {
        if (_PyFrame_IsIncomplete(frame))
            continue;
        PyCodeObject *code = frame_code(frame);
        sites[count++] = (Site){code, _PyInterpreterFrame_LASTI(frame), *generation_of(code)};
    }
    return count;
}

bool call_at_safe_point(int (*function)(void *))
{
    if (detached_reads_forbidden || Py_IsFinalizing())
        return false;
#if PY_VERSION_HEX >= 0x030C0000 && !defined(Py_GIL_DISABLED)
    /* Lets any thread make the call. Free-threaded builds take a lock for that which the
     * allocation in hand may already hold. */
    return _PyEval_AddPendingCall(PyInterpreterState_Main(), function, NULL, 0) == 0;
#elif PY_VERSION_HEX < 0x030C0000
    /* The public function reads the GIL holder's state, which that thread may be freeing. */
    return _PyEval_AddPendingCall(PyInterpreterState_Main(), function, NULL) == 0;
#else
    return Py_AddPendingCall(function, NULL) == 0;
#endif
}
