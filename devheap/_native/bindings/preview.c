/* One object and what it holds, under the names that a snapshot gives them. */
#define PY_SSIZE_T_CLEAN
#include "bindings/bindings.h"

#include "cpython/threads.h"
#include "snapshot/naming.h"

enum { MOST_FIELDS = 100 };

typedef struct {
    ReferenceVisitor visitor;
    bool in_namespace;
    Py_ssize_t count;
    struct {
        Label name;
        PyObject *value;
    } fields[MOST_FIELDS];
} Fields;

static void add_field(ReferenceVisitor *visitor, const Reference *reference)
{
    Fields *all = (Fields *)visitor;
    ReferenceKind kind = reference->kind;
    if (kind == REFERENCE_NAMESPACE && !all->in_namespace) {
        all->in_namespace = true;
        visit_references(reference->target, visitor);
        all->in_namespace = false;
    }
    bool has_name = kind == REFERENCE_ATTRIBUTE || kind == REFERENCE_VARIABLE;
    if (!(has_name || kind == REFERENCE_ITEM || kind == REFERENCE_ENTRY) ||
        all->count++ >= MOST_FIELDS)
        return;
    Label *name = &all->fields[all->count - 1].name;
    label_start(name, LONGEST_LABEL);
    if (kind == REFERENCE_ITEM)
        label_add_integer(name, (long long)reference->index);
    else if (reference->key)
        name_entry(name, reference->key, true);
    else
        label_add_utf8(name, reference->text);
    all->fields[all->count - 1].value = Py_NewRef(reference->target);
}

static PyObject *object_fields(PyObject *module, PyObject *object)
{
    Fields *all = calloc(1, sizeof *all);
    if (all == NULL)
        return PyErr_NoMemory();
    all->visitor.visit = add_field;
    python_threads_stop();
    visit_references(object, &all->visitor);
    python_threads_resume();
    PyObject *list = PyList_New(0);
    for (Py_ssize_t i = 0; i < Py_MIN(all->count, MOST_FIELDS); i++) {
        const Label *name = &all->fields[i].name;
        PyObject *pair =
            Py_BuildValue("y#N", name->text, (Py_ssize_t)name->length, all->fields[i].value);
        if (list && (pair == NULL || PyList_Append(list, pair) < 0))
            Py_CLEAR(list);
        Py_XDECREF(pair);
    }
    PyObject *result = list ? Py_BuildValue("Nn", list, all->count) : NULL;
    free(all);
    return result;
}

static PyObject *object_name(PyObject *module, PyObject *object)
{
    Label label;
    label_start(&label, LONGEST_LABEL);
    python_threads_stop();
    name_object(&label, object, true);
    python_threads_resume();
    return PyBytes_FromStringAndSize(label.text, (Py_ssize_t)label.length);
}

int bind_preview(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"object_fields", object_fields, METH_O, NULL},
        {"object_name", object_name, METH_O, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
