#include "cpython/object_layouts.h"

#include "cpython/numpy_layout.h"
#include "cpython/objects.h"
#include "cpython/references.h"

/* Without the C API pointer that this header would define and we would not use. */
#define _PY_DATETIME_IMPL
#include <datetime.h>

static inline void tell(ReferenceVisitor *visitor, Reference reference)
{
    if (reference.target)
        visitor->visit(visitor, &reference);
}

#define TELL(what, object, ...)                                                                    \
    tell(visitor,                                                                                  \
         (Reference){.kind = REFERENCE_##what, .target = (PyObject *)(object), __VA_ARGS__})
#define ATTRIBUTE(name, object) TELL(ATTRIBUTE, object, .text = name)
#define INTERNAL(name, object) TELL(INTERNAL, object, .text = name)

static void visit_items(PyObject **items, Py_ssize_t count, ReferenceVisitor *visitor)
{
    for (Py_ssize_t index = 0; index < count; index++)
        TELL(ITEM, items[index], .index = (size_t)index);
}

static void visit_entries(PyObject *dict, ReferenceVisitor *visitor)
{
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);)
        TELL(ENTRY, value, .key = key);
}

static void visit_set(PySetObject *set, ReferenceVisitor *visitor)
{
    for (Py_ssize_t index = 0; index <= set->mask; index++)
        if (set->table[index].hash != -1) /* -1 marks a deleted entry */
            INTERNAL("(item)", set->table[index].key);
}

static void visit_slots(_PyInterpreterFrame *frame, Py_ssize_t count, ReferenceVisitor *visitor)
{
    PyCodeObject *code = frame_code(frame);
    TELL(CODE, code, .index = 2 * (size_t)Py_MAX(_PyInterpreterFrame_LASTI(frame), 0));
    for (Py_ssize_t index = 0; index < count; index++) {
        if (index < code->co_nlocalsplus)
            TELL(VARIABLE, frame_slot(frame, index),
                 .key = PyTuple_GET_ITEM(code->co_localsplusnames, index));
        else
            INTERNAL("(operand)", frame_slot(frame, index));
    }
}

static bool is_running_generator(PyObject *object)
{
    return is_generator(object) && ((PyGenObject *)object)->gi_frame_state == FRAME_EXECUTING;
}

/* A running generator's variables show under the thread or the greenlet that runs it. */
static void visit_generator(PyObject *generator, ReferenceVisitor *visitor)
{
    _PyInterpreterFrame *frame = generator_frame(generator);
    if (!is_running_generator(generator) &&
        ((PyGenObject *)generator)->gi_frame_state < FRAME_CLEARED)
        visit_slots(frame, saved_slots(frame), visitor);
}

/* A suspended greenlet shows the collector nothing of its frames, but it will name the innermost.
 * That getter is plain C, and only counts a reference. */
static void visit_greenlet(PyObject *greenlet, PyTypeObject *type, ReferenceVisitor *visitor)
{
    PyObject *top = NULL;
    for (PyGetSetDef *field = type->tp_getset; field && field->name; field++)
        if (strcmp(field->name, "gr_frame") == 0)
            top = field->get(greenlet, field->closure);
    Py_XDECREF(top); /* The greenlet has another. */
    if (top == NULL || !PyFrame_Check(top))
        return;
    INTERNAL("gr_frame", top);
    for (_PyInterpreterFrame *frame = ((PyFrameObject *)top)->f_frame; frame;
         frame = frame->previous) {
        if (_PyFrame_IsIncomplete(frame))
            continue;
        visit_slots(frame, running_slots(frame, NULL), visitor);
        INTERNAL("(function)", frame_function(frame));
        if (frame->frame_obj != (PyFrameObject *)top)
            INTERNAL("(frame object)", frame->frame_obj);
    }
}

static void visit_function(PyFunctionObject *function, ReferenceVisitor *visitor)
{
    PyCodeObject *code = (PyCodeObject *)function->func_code;
    PyObject *cells = function->func_closure;
    if (code && cells && PyTuple_GET_SIZE(cells) == code->co_nfreevars) {
        int first = code->co_nlocalsplus - code->co_nfreevars;
        for (int index = 0; index < code->co_nfreevars; index++)
            TELL(VARIABLE, PyTuple_GET_ITEM(cells, index),
                 .key = PyTuple_GET_ITEM(code->co_localsplusnames, first + index));
    }
    INTERNAL("__code__", code);
    ATTRIBUTE("__defaults__", function->func_defaults);
    ATTRIBUTE("__kwdefaults__", function->func_kwdefaults);
    ATTRIBUTE("__annotations__", function->func_annotations);
}

/* The collector sees nothing of a code object. Its members name the rest. */
static void visit_code(PyCodeObject *code, ReferenceVisitor *visitor)
{
    TELL(UNNAMED, code->co_localsplusnames);
    TELL(UNNAMED, code->co_localspluskinds);
    /* Made on first use and then kept, as when an import writes a .pyc file. */
#if SINCE(12)
    if (code->_co_cached == NULL)
        return;
    INTERNAL("co_code", code->_co_cached->_co_code);
    INTERNAL("co_varnames", code->_co_cached->_co_varnames);
    INTERNAL("co_cellvars", code->_co_cached->_co_cellvars);
    INTERNAL("co_freevars", code->_co_cached->_co_freevars);
#else
    INTERNAL("co_code", code->_co_code);
#endif
}

static void visit_class(PyTypeObject *type, ReferenceVisitor *visitor)
{
    INTERNAL("__bases__", type->tp_bases);
    INTERNAL("__mro__", type->tp_mro);
#if SINCE(12)
    if (type->tp_flags & _Py_TPFLAGS_STATIC_BUILTIN)
        return; /* Its `tp_subclasses` is an index. */
#endif
    INTERNAL("(subclasses)", type->tp_subclasses);
    if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE))
        return;
    INTERNAL("__name__", ((PyHeapTypeObject *)type)->ht_name);
    INTERNAL("__qualname__", ((PyHeapTypeObject *)type)->ht_qualname);
    TELL(UNNAMED, ((PyHeapTypeObject *)type)->ht_slots);
    PyDictKeysObject *keys = shared_keys(type);
    for (Py_ssize_t index = 0; keys && index < keys->dk_nentries; index++)
        TELL(UNNAMED, shared_key(keys, index));
}

static void visit_exception(PyBaseExceptionObject *error, ReferenceVisitor *visitor)
{
    ATTRIBUTE("args", error->args);
    ATTRIBUTE("__traceback__", error->traceback);
    ATTRIBUTE("__context__", error->context);
    ATTRIBUTE("__cause__", error->cause);
}

/* The collector does not see into arrays. A view's items belong to its base. */
static void visit_numpy_array(NumpyArray *array, ReferenceVisitor *visitor)
{
    ATTRIBUTE("base", array->base);
    INTERNAL("dtype", array->dtype);
    if (!array->data || !array->dtype || array->dtype->kind != 'O' ||
        !(array->flags & NUMPY_OWNS_DATA))
        return;
    size_t count = 1;
    for (int axis = 0; axis < array->dimensions; axis++)
        count *= (size_t)array->shape[axis];
    for (size_t index = 0; index < count; index++) {
        char *item = array->data;
        size_t rest = index;
        for (int axis = array->dimensions; axis-- > 0; rest /= (size_t)array->shape[axis])
            item += (Py_ssize_t)(rest % (size_t)array->shape[axis]) * array->strides[axis];
        TELL(ITEM, *(PyObject **)item, .index = index);
    }
}

static void visit_cache_entries(PyObject *object, ReferenceVisitor *visitor)
{
    PyObject *key, *result;
    for (void *entry = NULL; (entry = next_cache_entry(object, entry, &key, &result));) {
        INTERNAL("(cached result)", result);
        INTERNAL("(cached key)", key);
    }
}

/* `__slots__`, and the many C types that publish their fields in the same way. */
static void visit_members(PyObject *object, ReferenceVisitor *visitor)
{
    for (PyTypeObject *type = Py_TYPE(object); type; type = type->tp_base)
        for (PyMemberDef *member = type->tp_members; member && member->name; member++) {
            if (member->type != T_OBJECT && member->type != T_OBJECT_EX)
                continue;
            /* These two are not what they seem: one is told elsewhere, the other is borrowed. */
            if (member->offset == type->tp_dictoffset || member->offset == type->tp_weaklistoffset)
                continue;
            PyObject *value;
            memcpy(&value, (char *)object + member->offset, sizeof value);
            ATTRIBUTE(member->name, value);
        }
}

static void visit_fields_of_c_types(PyObject *object, ReferenceVisitor *visitor)
{
    PyTypeObject *type = Py_TYPE(object), *base;
    NumpyArray *array;
    if (PyFunction_Check(object))
        visit_function((PyFunctionObject *)object, visitor);
    else if (PyCell_Check(object))
        INTERNAL("cell_contents", ((PyCellObject *)object)->ob_ref);
    else if (PyCode_Check(object))
        visit_code((PyCodeObject *)object, visitor);
    else if (PyType_Check(object))
        visit_class((PyTypeObject *)object, visitor);
    else if (PyExceptionInstance_Check(object))
        visit_exception((PyBaseExceptionObject *)object, visitor);
    else if (PyTraceBack_Check(object)) {
        ATTRIBUTE("tb_next", ((PyTracebackObject *)object)->tb_next);
    } else if (is_generator(object)) {
        visit_generator(object, visitor);
    } else if (PyFrame_Check(object)) {
        PyFrameObject *frame = (PyFrameObject *)object;
        ATTRIBUTE("f_back", frame->f_back);
        if (frame->f_frame->owner == FRAME_OWNED_BY_FRAME_OBJECT)
            visit_slots(frame->f_frame, saved_slots(frame->f_frame), visitor);
    } else if (PyWeakref_Check(object)) {
        PyWeakReference *reference = (PyWeakReference *)object;
        if (reference->wr_object != Py_None)
            TELL(WEAK, reference->wr_object);
    } else if (PyCFunction_Check(object))
        ATTRIBUTE("__self__", ((PyCFunctionObject *)object)->m_self);
    else if (PyMemoryView_Check(object)) {
        PyMemoryViewObject *view = (PyMemoryViewObject *)object;
        if (!(view->flags & _Py_MEMORYVIEW_RELEASED) && view->mbuf)
            ATTRIBUTE("obj", view->mbuf->master.obj);
    } else if ((array = as_numpy_array(object)))
        visit_numpy_array(array, visitor);
    else if (base_named(type, "datetime.datetime") && _PyDateTime_HAS_TZINFO(object))
        ATTRIBUTE("tzinfo", ((PyDateTime_DateTime *)object)->tzinfo);
    else if ((base = base_named(type, "greenlet.greenlet")))
        visit_greenlet(object, base, visitor);
    else if (base_named(type, "_io.BytesIO")) {
        /* Its `__sizeof__` counts the bytes object in its first field, unless that is shared. */
        PyObject *buffer = *(PyObject **)(object + 1);
        if (buffer && Py_REFCNT(buffer) == 1)
            TELL(PART, buffer);
        else
            INTERNAL("(buffer)", buffer);
    } else
        visit_cache_entries(object, visitor);
}

typedef struct {
    ReferenceVisitor *visitor;
    PyObject *owner;
    size_t items_left; /* of a deque, which shows them to the collector in order */
    size_t index;
} Traversal;

static int visit_traversed(PyObject *object, void *argument)
{
    Traversal *traversal = argument;
    ReferenceVisitor *visitor = traversal->visitor;
    if (traversal->items_left && object != (PyObject *)Py_TYPE(traversal->owner)) {
        traversal->items_left--;
        TELL(ITEM, object, .index = traversal->index++);
    } else
        TELL(UNNAMED, object);
    return 0;
}

void visit_references(PyObject *object, ReferenceVisitor *visitor)
{
    PyTypeObject *type = Py_TYPE(object);
    if (type == &PyUnicode_Type || type == &PyLong_Type || type == &PyFloat_Type ||
        type == &PyBytes_Type)
        return;
    if (PyList_Check(object) || PyTuple_Check(object))
        visit_items(PyList_Check(object) ? ((PyListObject *)object)->ob_item
                                         : ((PyTupleObject *)object)->ob_item,
                    Py_SIZE(object), visitor);
    else if (is_dict(object))
        visit_entries(object, visitor);
    else if (PyAnySet_Check(object))
        visit_set((PySetObject *)object, visitor);
    else
        visit_fields_of_c_types(object, visitor);
    if (type == &PyList_Type || type == &PyTuple_Type || type == &PyDict_Type)
        return;

    PyObject *dict = instance_dict(object), *name, *value;
    if (dict && PyDict_Check(dict))
        TELL(NAMESPACE, dict);
    else
        for (Py_ssize_t position = 0; next_bare_attribute(object, &position, &name, &value);)
            TELL(ATTRIBUTE, value, .key = name);
    visit_members(object, visitor);
    if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE))
        INTERNAL("__class__", type);
    /* A running generator would show the collector operands that `running_slots` leaves out. */
    if (PyObject_IS_GC(object) && type->tp_traverse && !is_running_generator(object)) {
        bool is_deque = base_named(type, "collections.deque") == type;
        Traversal traversal = {visitor, object, is_deque ? (size_t)Py_SIZE(object) : 0, 0};
        type->tp_traverse(object, visit_traversed, &traversal);
    }
}

void visit_thread_references(PyThreadState *thread, ReferenceVisitor *visitor)
{
    INTERNAL("(thread-local data)", thread->dict);
    INTERNAL("(context variables)", thread->context);
    INTERNAL("(trace function)", thread->c_traceobj);
    INTERNAL("(profile function)", thread->c_profileobj);
    for (_PyErr_StackItem *handled = thread->exc_info; handled; handled = handled->previous_item)
        if (handled->exc_value != Py_None)
            INTERNAL("(exception being handled)", handled->exc_value);
}

bool next_running_frame(PyThreadState *thread, RunningFrame *running)
{
    _PyInterpreterFrame *callee = running->address;
    _PyInterpreterFrame *frame = callee ? callee->previous : top_frame(thread);
    for (; frame && _PyFrame_IsIncomplete(frame); frame = frame->previous)
        callee = frame;
    if (frame == NULL)
        return false;
    PyCodeObject *code = frame_code(frame);
    int line = PyCode_Addr2Line(code, _PyInterpreterFrame_LASTI(frame) * 2);
    *running = (RunningFrame){frame, code, frame->f_globals, line, running_slots(frame, callee)};
    return true;
}

void visit_frame_references(const RunningFrame *running, ReferenceVisitor *visitor)
{
    _PyInterpreterFrame *frame = running->address;
    visit_slots(frame, running->slot_count, visitor);
    INTERNAL("f_globals", frame->f_globals);
    if (frame->f_locals != frame->f_globals)
        INTERNAL("f_locals", frame->f_locals);
    INTERNAL("(function)", frame_function(frame));
    INTERNAL("(frame object)", frame->frame_obj);
}
