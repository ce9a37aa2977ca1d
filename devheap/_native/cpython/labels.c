/* A context keeps its variables in a tree that never changes, so the collector's own way of
 * visiting it is safe at any moment. `PyContextVar_Get` would write to a cache. */
#include "cpython/internals.h"

#include "cpython/labels.h"

#include "cpython/proofs.h"

static PyTypeObject *text_type, *request_type;

typedef struct {
    PyObject *text;
    RequestState *request;
} Found;

static int visit(PyObject *object, void *context)
{
    Found *found = context;
    PyTypeObject *type = Py_TYPE(object);
    if (type == text_type)
        found->text = object;
    else if (type == request_type)
        found->request = (RequestState *)(object + 1);
    else if (!(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && strncmp(type->tp_name, "hamt_", 5) == 0)
        type->tp_traverse(object, visit, found);
    return 0;
}

void labels_begin(void *of_text, void *of_request)
{
    request_type = of_request;
    text_type = proven.contexts ? of_text : NULL;
}

static void append(LabelCopy *copy, const char *text, size_t size)
{
    if (size <= sizeof copy->text - copy->size) {
        memcpy(copy->text + copy->size, text, size);
        copy->size += size;
    }
}

void labels_read(void *thread_state, LabelCopy *copy)
{
    copy->size = 0;
    copy->request = NULL;
    PyContext *context =
        text_type && thread_state ? (PyContext *)((PyThreadState *)thread_state)->context : NULL;
    PyObject *variables = context ? (PyObject *)context->ctx_vars : NULL;
    if (variables == NULL)
        return;
    Found found = {0};
    Py_TYPE(variables)->tp_traverse(variables, visit, &found);
    PyObject *route =
        found.request ? __atomic_load_n(&found.request->route, __ATOMIC_ACQUIRE) : NULL;
    if (route != NULL) {
        append(copy, PyBytes_AS_STRING(route), (size_t)PyBytes_GET_SIZE(route));
    } else if (found.request != NULL) {
        append(copy, UNKNOWN_ROUTE, sizeof UNKNOWN_ROUTE);
        copy->request = found.request;
    }
    if (found.text != NULL)
        append(copy, PyBytes_AS_STRING(found.text), (size_t)PyBytes_GET_SIZE(found.text));
}
