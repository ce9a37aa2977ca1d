/* `core.WSGICaller`, the base of `WSGIMiddleware`, which supplies `app` and `_streamed`. */
#include "bindings/requests.h"

#include <stddef.h>
#include <structmember.h>

typedef struct {
    PyObject_HEAD
    PyObject *app;
    char may_be_django;
} WSGICaller;

static bool has_content_length(PyObject *headers)
{
    if (!PyList_Check(headers))
        return false;
    bool is_found = false;
    for (Py_ssize_t i = 0; !is_found && i < PyList_GET_SIZE(headers); i++) {
        PyObject *header = PyList_GET_ITEM(headers, i);
        PyObject *name = PyTuple_Check(header) && PyTuple_GET_SIZE(header) > 0
                             ? PyTuple_GET_ITEM(header, 0)
                             : Py_None;
        is_found = PyUnicode_Check(name) && PyUnicode_GET_LENGTH(name) == 14 &&
                   PyUnicode_CompareWithASCIIString(name, "Content-Length") == 0;
    }
    return is_found;
}

/* `bound` holds the request and the server's own `start_response`. */
static PyObject *start_response(PyObject *bound, PyObject *const *arguments, Py_ssize_t count,
                                PyObject *keywords)
{
    RequestObject *request = (RequestObject *)PyTuple_GET_ITEM(bound, 0);
    request->has_length = count > 1 && has_content_length(arguments[1]);
    if (request_ask_for_route(request, false) < 0 ||
        (request->state.route == NULL && request->may_be_django &&
         request_take_route(request, route_of_calling_django_handler()) < 0))
        return NULL;
    return PyObject_Vectorcall(PyTuple_GET_ITEM(bound, 1), arguments, (size_t)count, keywords);
}

/* A server treats lists and its own file wrapper specially, so those must stay as they are. */
static bool is_whole(RequestObject *request, PyObject *body, PyObject *environ)
{
    return request->has_length || PyList_Check(body) || PyTuple_Check(body) ||
           (PyDict_Check(environ) &&
            (PyObject *)Py_TYPE(body) == PyDict_GetItemString(environ, "wsgi.file_wrapper"));
}

static PyObject *call_app(PyObject *app, RequestObject *request, PyObject *environ, PyObject *start)
{
    static PyMethodDef method = {"start_response", (PyCFunction)(void (*)(void))start_response,
                                 METH_FASTCALL | METH_KEYWORDS, NULL};
    PyObject *bound = PyTuple_Pack(2, request, start), *body = NULL;
    PyObject *arguments[] = {NULL, environ, bound ? PyCFunction_New(&method, bound) : NULL};
    if (arguments[2] != NULL && request_enter(request) == 0) {
        body = PyObject_Vectorcall(app, arguments + 1, 2 | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
        request_leave(request);
    }
    Py_XDECREF(bound);
    Py_XDECREF(arguments[2]);
    return body;
}

static PyObject *call(WSGICaller *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *environ, *start;
    if (keywords == NULL && PyTuple_GET_SIZE(arguments) == 2)
        environ = PyTuple_GET_ITEM(arguments, 0), start = PyTuple_GET_ITEM(arguments, 1);
    else if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO",
                                          (char *[]){"environ", "start_response", NULL}, &environ,
                                          &start))
        return NULL;
    RequestObject *request = request_new(route_of_wsgi_environ, environ);
    if (request == NULL)
        return NULL;
    request->may_be_django = self->may_be_django;
    PyObject *app = Py_NewRef(self->app ? self->app : Py_None);
    PyObject *body = call_app(app, request, environ, start);
    if (body != NULL && !is_whole(request, body, environ))
        Py_SETREF(body, PyObject_CallMethod((PyObject *)self, "_streamed", "OO", body, request));
    else if (request_end(request) < 0)
        Py_CLEAR(body);
    Py_DECREF(app);
    Py_DECREF(request);
    return body;
}

static int traverse(WSGICaller *self, visitproc visit, void *arg)
{
    Py_VISIT(self->app);
    return 0;
}

static int clear(WSGICaller *self)
{
    Py_CLEAR(self->app);
    return 0;
}

static void destroy(WSGICaller *self)
{
    PyObject_GC_UnTrack(self);
    clear(self);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject WSGICallerType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.WSGICaller",
    .tp_basicsize = sizeof(WSGICaller),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_call = (ternaryfunc)call,
    .tp_traverse = (traverseproc)traverse,
    .tp_clear = (inquiry)clear,
    .tp_dealloc = (destructor)destroy,
    .tp_members =
        (PyMemberDef[]){
            {"app", T_OBJECT_EX, offsetof(WSGICaller, app), 0, NULL},
            {"_may_be_django", T_BOOL, offsetof(WSGICaller, may_be_django), 0, NULL},
            {0},
        },
};
