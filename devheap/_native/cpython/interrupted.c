#include "cpython/internals.h"

#include "cpython/interrupted.h"

#include "system/system.h"

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#endif

enum { PAGE = 4096, LARGEST_PART = 1 << 28 };

static bool is_readable(InterruptedStack *stack, const void *start, size_t size)
{
    uintptr_t address = (uintptr_t)start;
    if (address < PAGE || size > LARGEST_PART || address + size < address)
        return false;
    for (uintptr_t page = address / PAGE; page <= (address + size - 1) / PAGE; page++) {
        uintptr_t *known = &stack->readable_pages[page % REMEMBERED_PAGES];
        if (*known != page && !system_is_readable(page * PAGE))
            return false;
        *known = page;
    }
    return true;
}

static bool holds(InterruptedStack *stack, const void *structure, size_t size)
{
    return (uintptr_t)structure % sizeof(void *) == 0 && is_readable(stack, structure, size);
}

static bool is_live_code(InterruptedStack *stack, PyCodeObject *code)
{
    if (!holds(stack, code, sizeof *code) || ((PyObject *)code)->ob_type != &PyCode_Type)
        return false;
#ifdef Py_GIL_DISABLED
    return Py_REFCNT(code) > 0;
#else
    /* Freeing a block puts a pointer, or zero, where its count of references was. */
    return Py_REFCNT(code) > 0 && (size_t)Py_REFCNT(code) <= UINT32_MAX;
#endif
}

static bool is_shim(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner >= FRAME_OWNED_BY_INTERPRETER;
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->owner == FRAME_OWNED_BY_CSTACK;
#else
    return false;
#endif
}

/* Unlike `frame_code`, it asserts nothing about what it finds. */
static PyCodeObject *supposed_code(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return (PyCodeObject *)(frame->f_executable.bits & ~(uintptr_t)3);
#elif PY_VERSION_HEX >= 0x030D0000
    return (PyCodeObject *)frame->f_executable;
#else
    return frame->f_code;
#endif
}

static const void *instruction_of(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return frame->instr_ptr;
#else
    return frame->prev_instr;
#endif
}

/* The frame's place in its code, from -1; anything else if the two do not belong together. */
static intptr_t index_in(InterruptedStack *stack, const _PyInterpreterFrame *frame,
                         PyCodeObject *code)
{
    const void *first = code->co_code_adaptive;
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    _PyCodeArray *copies = code->co_tlbc;
    if (!holds(stack, copies, sizeof *copies) || frame->tlbc_index < 0 ||
        frame->tlbc_index >= copies->size ||
        !holds(stack, copies->entries + frame->tlbc_index, sizeof first))
        return INTPTR_MIN;
    first = ((char **)copies->entries)[frame->tlbc_index];
#endif
    return (intptr_t)((uintptr_t)instruction_of(frame) - (uintptr_t)first) / 2;
}

static void add_site(InterruptedStack *stack, Site site)
{
    if (site.code != NULL || stack->count == 0 || stack->sites[stack->count - 1].code != NULL)
        stack->sites[stack->count++] = site;
}

void interrupted_read(InterruptedStack *stack, int capacity)
{
    memset(stack, 0, sizeof *stack);
    PyThreadState *thread = Py_IsFinalizing() ? NULL : PyGILState_GetThisThreadState();
    if (thread == NULL)
        return;
#if PY_VERSION_HEX < 0x030D0000
    if (!holds(stack, thread->cframe, sizeof *thread->cframe))
        return;
#endif
    const _PyInterpreterFrame *top = top_frame(thread), *frame = top;
    /* Stale links can form a loop, even of frames that are skipped. */
    for (int steps = 4 * capacity; frame != NULL; frame = frame->previous) {
        if (stack->count == capacity || steps-- == 0) {
            stack->is_cut = true;
            return;
        }
        if (!holds(stack, frame, offsetof(_PyInterpreterFrame, localsplus))) {
            add_site(stack, (Site){0});
            return;
        }
        if (is_shim(frame))
            continue;
        PyCodeObject *code = supposed_code(frame);
        intptr_t index = is_live_code(stack, code) ? index_in(stack, frame, code) : INTPTR_MIN;
        if (index < -1 || index >= Py_SIZE(code)) {
            add_site(stack, (Site){0});
        } else if (frame->owner == FRAME_OWNED_BY_GENERATOR || index >= code->_co_firsttraceable) {
            add_site(stack, (Site){code, (int32_t)index, stack_code_generation(code)});
            if (frame == top && index >= 0 && is_readable(stack, instruction_of(frame), 4))
                stack->instruction = instruction_of(frame);
        }
    }
}

static bool is_sound(InterruptedStack *stack, PyObject *object, size_t size, unsigned long flag)
{
    return holds(stack, object, size) && holds(stack, object->ob_type, sizeof(PyTypeObject)) &&
           object->ob_type->tp_flags & flag;
}

static bool is_sound_text(InterruptedStack *stack, PyObject *text)
{
    if (!is_sound(stack, text, sizeof(PyASCIIObject), Py_TPFLAGS_UNICODE_SUBCLASS) ||
        (!PyUnicode_IS_COMPACT(text) && !holds(stack, text, sizeof(PyUnicodeObject))))
        return false;
    size_t kind = PyUnicode_KIND(text);
    return (kind == 1 || kind == 2 || kind == 4) &&
           is_readable(stack, PyUnicode_DATA(text),
                       ((size_t)PyUnicode_GET_LENGTH(text) + 1) * kind);
}

bool interrupted_can_describe(InterruptedStack *stack, const void *code_object)
{
    const PyCodeObject *code = code_object;
    PyObject *table = code->co_linetable;
    return is_sound_text(stack, code->co_qualname) && is_sound_text(stack, code->co_name) &&
           is_sound_text(stack, code->co_filename) &&
           is_sound(stack, table, offsetof(PyBytesObject, ob_sval), Py_TPFLAGS_BYTES_SUBCLASS) &&
           is_readable(stack, PyBytes_AS_STRING(table), (size_t)PyBytes_GET_SIZE(table) + 1) &&
           is_readable(stack, code->co_code_adaptive, (size_t)Py_SIZE(code) * 2);
}

#if PY_VERSION_HEX >= 0x030F0000

static bool is_the_collector(PyThreadState *thread, Site site, CollectionSighting *sighting)
{
    return thread->interp->gc.frame == top_frame(thread);
}

#else

static bool runs_python(PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030C0000
    return thread->_status.active;
#else
    return thread == _PyThreadState_UncheckedGet();
#endif
}

/* These versions do not note who collects. Finalisers run meanwhile, and may let other threads
 * run too, but only the collector stays at one instruction. */
static bool is_the_collector(PyThreadState *thread, Site site, CollectionSighting *sighting)
{
    if (!runs_python(thread))
        return false;
    uint64_t collection = 1;
    for (int generation = 0; generation < NUM_GENERATIONS; generation++)
        collection += (uint64_t)thread->interp->gc.generation_stats[generation].collections;
    if (sighting->collection == collection) {
        if (sighting->site.code != site.code || sighting->site.index != site.index)
            sighting->site.code = NULL; /* It has moved, and a tight loop would come back. */
        return sighting->site.code != NULL;
    }
    *sighting = (CollectionSighting){collection, site};
#ifdef Py_GIL_DISABLED
    return thread->interp->stoptheworld.requester == thread || (!thread->prev && !thread->next);
#else
    return true;
#endif
}

#endif

bool interrupted_in_collector(const InterruptedStack *stack, CollectionSighting *sighting)
{
    if (stack->count == 0)
        return false;
    PyThreadState *thread = PyGILState_GetThisThreadState();
    return thread != NULL && thread->interp->gc.collecting &&
           is_the_collector(thread, stack->sites[0], sighting);
}
