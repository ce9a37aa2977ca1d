#include "cpython/object_layouts.h"

#include "cpython/bytecode.h"
#include "cpython/interpreter_roots.h"
#include "cpython/objects.h"
#include "cpython/proofs.h"
#include "system/peek.h"
#include "system/system.h"

Layouts proven;

static bool frame_matches(PyFrameObject *object, _PyInterpreterFrame *frame)
{
    PyCodeObject *code = PyFrame_GetCode(object);
    bool matches = frame == object->f_frame && frame->frame_obj == object &&
                   !_PyFrame_IsIncomplete(frame) && frame_code(frame) == code &&
                   _PyInterpreterFrame_LASTI(frame) * 2 == PyFrame_GetLasti(object);
    Py_DECREF(code);
    return matches;
}

static bool has_field(PyObject *object, const char *name, PyObject *field)
{
    PyObject *value = PyObject_GetAttrString(object, name);
    Py_XDECREF(value);
    return value == field;
}

static bool frames_are_as_expected(void)
{
    PyThreadState *thread = PyThreadState_Get();
    PyFrameObject *top = PyThreadState_GetFrame(thread);
    if (top == NULL)
        return false;
    PyFrameObject *caller = PyFrame_GetBack(top);
    _PyInterpreterFrame *frame = top_frame(thread);
    bool matches = frame_matches(top, frame);
    if (matches) {
        PyCodeObject *code = frame_code(frame);
        matches = has_field((PyObject *)code, "co_linetable", code->co_linetable) &&
                  has_field((PyObject *)code, "co_filename", code->co_filename) &&
                  has_field((PyObject *)code, "co_qualname", code->co_qualname);
    }
    if (matches && caller != NULL) {
        do
            frame = frame->previous;
        while (frame != NULL && frame != caller->f_frame && _PyFrame_IsIncomplete(frame));
        matches = frame != NULL && frame_matches(caller, frame);
    }
    Py_XDECREF(caller);
    Py_DECREF(top);
    return matches;
}

static bool collector_is_as_expected(void)
{
    const struct _gc_runtime_state *state = &PyInterpreterState_Get()->gc;
    int was_enabled = PyGC_Disable();
    bool follows = state->enabled == 0;
    PyGC_Enable();
    follows &= state->enabled == 1;
    if (!was_enabled)
        PyGC_Disable();
#if SINCE(13)
    follows &=
        _PyRuntime.debug_offsets.gc.collecting == offsetof(struct _gc_runtime_state, collecting);
#endif
#ifndef Py_GIL_DISABLED
    /* The object that was tracked last ends the youngest generation. */
    PyObject *list = follows ? PyList_New(0) : NULL;
    follows =
        list != NULL && youngest_generation(state)->head._gc_prev == (uintptr_t)_Py_AS_GC(list);
    Py_XDECREF(list);
#endif
    return follows;
}

static int count_match(PyObject *visited, void *wanted)
{
    return visited == wanted;
}

static bool contexts_are_as_expected(void)
{
    PyObject *context = PyContext_New();
    if (context == NULL)
        return false;
    bool matches = Py_TYPE(context)->tp_traverse(context, count_match,
                                                 ((PyContext *)context)->ctx_vars) == 1 &&
                   PyContext_Enter(context) == 0;
    if (matches) {
        matches = PyThreadState_Get()->context == context;
        PyContext_Exit(context);
    }
    Py_DECREF(context);
    return matches;
}

static bool containers_are_as_expected(void)
{
    PyObject *dict = Py_BuildValue("{sO}", "key", Py_Ellipsis), *key = NULL;
    Py_ssize_t position = 0;
    if (dict == NULL || !PyDict_Next(dict, &position, &key, NULL))
        return false;
    PyDictKeysObject *keys = ((PyDictObject *)dict)->ma_keys;
    bool matches = keys->dk_log2_size == 3 && keys->dk_log2_index_bytes == 3 &&
                   keys->dk_nentries == 1 && shared_key(keys, 0) == key &&
                   DK_UNICODE_ENTRIES(keys)[0].me_value == Py_Ellipsis;
    Py_DECREF(dict);
    return matches;
}

void layouts_prove(void)
{
    proven = (Layouts){.frames = frames_are_as_expected(),
                       .collector = collector_is_as_expected(),
                       .contexts = contexts_are_as_expected(),
                       .containers = containers_are_as_expected()};
    PyErr_Clear();
}

static bool is_readable(const void *address)
{
    return address != NULL && (!peek_works() || system_is_readable((uintptr_t)address));
}

/* The instance's only attribute is `Ellipsis`, and is not yet in a dict. */
static bool instance_is_as_expected(PyObject *instance)
{
    PyDictKeysObject *keys = shared_keys(Py_TYPE(instance));
    PyDictValues *values = bare_values(instance);
    if (!is_readable(keys) || !is_readable(values) || managed_dict(instance) != NULL ||
        keys->dk_nentries != 1 || values->values[0] != Py_Ellipsis)
        return false;
    PyObject *dict = PyObject_GenericGetDict(instance, NULL), *name = NULL;
    Py_ssize_t position = 0;
    bool matches = dict && managed_dict(instance) == dict &&
                   PyDict_Next(dict, &position, &name, NULL) && shared_key(keys, 0) == name;
    Py_XDECREF(dict);
    return matches;
}

/* The generator is suspended, and its only variable is `Ellipsis`. */
static bool generator_is_as_expected(PyObject *generator)
{
    PyObject *object = PyObject_GetAttrString(generator, "gi_frame");
    _PyInterpreterFrame *frame = generator_frame(generator);
    int state = ((PyGenObject *)generator)->gi_frame_state;
    bool matches = object && PyFrame_Check(object) &&
                   frame_matches((PyFrameObject *)object, frame) && state != FRAME_EXECUTING &&
                   state < FRAME_CLEARED && saved_slots(frame) >= 1 && saved_slots(frame) <= 2 &&
                   frame_slot(frame, 0) == Py_Ellipsis &&
                   generator_code(generator) == frame_code(frame);
    Py_XDECREF(object);
    return matches;
}

void layouts_prove_for_snapshots(PyObject *instance, PyObject *generator)
{
    proven.instances = instance_is_as_expected(instance);
    proven.generators = PyGen_CheckExact(generator) && generator_is_as_expected(generator);
    proven.bytecode = proven.generators && decodes_as_python_does(generator_code(generator));
    proven.interpreter = interpreter_is_as_expected();
    PyErr_Clear();
}
