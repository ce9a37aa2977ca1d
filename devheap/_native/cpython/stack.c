#include "cpython/internals.h"

#include "cpython/stack.h"

#include "cpython/proofs.h"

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

bool python_is_shutting_down(void)
{
    return Py_IsFinalizing();
}

bool thread_is_of_main_interpreter(void)
{
    PyThreadState *thread = attached_thread();
    return thread != NULL && thread->interp == PyInterpreterState_Main() && !Py_IsFinalizing();
}

bool interpreter_is_alone(void)
{
    return PyInterpreterState_Head() == PyInterpreterState_Main();
}

static bool may_read_detached(void)
{
    return !detached_reads_forbidden && !Py_IsFinalizing();
}

StackTop stack_top(void)
{
    PyThreadState *thread = attached_thread();
    if (thread == NULL && !may_read_detached())
        return (StackTop){.is_python_thread = true};
    if (thread == NULL)
        thread = PyGILState_GetThisThreadState();
    return (StackTop){thread, thread && proven.frames ? top_frame(thread) : NULL, thread != NULL};
}

bool stack_is_own_top(StackTop top)
{
    return stack_top().frame == top.frame;
}

int stack_read_from(StackTop top, Site *sites, int capacity)
{
    if (top.frame == NULL || (!may_read_detached() && top.thread_state != attached_thread()) ||
        top_frame(top.thread_state) != top.frame)
        return 0;
    int count = 0;
    for (_PyInterpreterFrame *frame = top.frame; frame && count < capacity;
         frame = frame->previous) {
        if (_PyFrame_IsIncomplete(frame))
            continue;
        PyCodeObject *code = frame_code(frame);
        sites[count++] = (Site){code, _PyInterpreterFrame_LASTI(frame), *generation_of(code)};
    }
    return count;
}

/* Each loop keeps a record on the C stack: up to 3.11 a `_PyCFrame`, and then a frame of its
 * own. */
int stack_read_loops(StackTop top, int site_count, EvalLoop *loops, int capacity)
{
    int count = 0, sites = 0;
#if PY_VERSION_HEX < 0x030C0000
    _PyCFrame *record = site_count ? ((PyThreadState *)top.thread_state)->cframe : NULL;
#endif
    for (_PyInterpreterFrame *frame = site_count ? top.frame : NULL; frame && count < capacity;
         frame = frame->previous) {
        sites += !_PyFrame_IsIncomplete(frame);
#if PY_VERSION_HEX < 0x030C0000
        if (!frame->is_entry || record == NULL)
            continue;
        loops[count++] = (EvalLoop){(uintptr_t)record, Py_MIN(sites, site_count)};
        record = record->previous;
#else
        if (frame->owner <= FRAME_OWNED_BY_FRAME_OBJECT)
            continue;
        loops[count++] = (EvalLoop){(uintptr_t)frame, Py_MIN(sites, site_count)};
#endif
        if (sites >= site_count)
            break;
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
