#include "snapshot/naming.h"

#include "cpython/objects.h"

/* DevTools cuts a name that starts with `<` at its first space to make the row. So all modules
 * share the row `<module>`, yet each shows its own name as a retainer. */
NodeType name_object(Label *label, PyObject *object, bool with_values)
{
    if (PyUnicode_CheckExact(object)) {
        with_values ? label_add_str(label, object) : label_add_utf8(label, "str");
        return NODE_STRING;
    }
    if (PyLong_CheckExact(object) || PyFloat_CheckExact(object)) {
        with_values ? label_add_number(label, object)
                    : label_add_utf8(label, class_name(Py_TYPE(object)));
        return PyLong_CheckExact(object) ? NODE_INT : NODE_FLOAT;
    }
    if (PyFunction_Check(object)) {
        label_add_str(label, ((PyFunctionObject *)object)->func_qualname);
        return NODE_CLOSURE;
    }
    if (PyCode_Check(object)) {
        label_add_str(label, ((PyCodeObject *)object)->co_qualname);
        return NODE_CODE;
    }
    if (PyType_Check(object)) {
        label_add_utf8(label, "<class ");
        label_add_utf8(label, class_name((PyTypeObject *)object));
        label_add_utf8(label, ">");
    } else if (PyModule_Check(object)) {
        label_add_utf8(label, "<module ");
        label_add_str(label, find_by_name(instance_dict(object), "__name__"));
        label_add_utf8(label, ">");
    } else
        label_add_utf8(label, class_name(Py_TYPE(object)));
    return NODE_OBJECT;
}

static PyObject *stored_attribute(PyObject *object, const char *wanted)
{
    PyObject *name, *value;
    for (Py_ssize_t position = 0; next_bare_attribute(object, &position, &name, &value);)
        if (is_text(name, wanted))
            return value;
    return find_by_name(instance_dict(object), wanted);
}

void name_thread(Label *label, PyThreadState *thread, PyObject *thread_objects)
{
    PyObject *ident, *object, *name = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(thread_objects, &position, &ident, &object);)
        if (PyLong_CheckExact(ident) && PyLong_AsUnsignedLongMask(ident) == thread->thread_id)
            name = stored_attribute(object, "_name");
    label_add_utf8(label, "<thread ");
    if (name)
        label_add_str(label, name);
    else if (thread->id == 1) /* The program has not imported `threading`. */
        label_add_utf8(label, "MainThread");
    else
        label_add_integer(label, (long long)thread->native_thread_id);
    label_add_utf8(label, ">");
}

void name_frame(Label *label, const RunningFrame *frame)
{
    label->limit = LONGEST_PLACE;
    label_add_str(label, frame->code->co_qualname);
    label_add_utf8(label, " at ");
    label_add_str(label, frame->code->co_filename);
    label_add_utf8(label, ":");
    label_add_integer(label, frame->line);
}

static bool reads_as_itself(PyObject *key)
{
    return PyUnicode_Check(key) && PyUnicode_GET_LENGTH(key) && PyUnicode_READ_CHAR(key, 0) != '[';
}

void name_entry(Label *label, PyObject *key, bool with_values)
{
    if (with_values && reads_as_itself(key)) {
        label_add_str(label, key);
    } else if (with_values) {
        label_add_utf8(label, "[");
        label_add_key(label, key);
        label_add_utf8(label, "]");
    } else {
        label_add_utf8(label, "[<");
        label_add_utf8(label, class_name(Py_TYPE(key)));
        label_add_utf8(label, ">]");
    }
}

/* devheap/questions/why/class_names.py knows these nodes by how their names end. */
void name_native_memory(Label *label, const char *owner, size_t owner_length)
{
    if (owner == NULL)
        label_add_utf8(label, "shared");
    else if (*owner == '<')
        label_add_utf8(label, "module");
    else
        label->length = (size_t)((char *)mempcpy(label->text, owner, owner_length) - label->text);
    label_add_utf8(label, " (native memory, estimated)");
}
