#include "bindings/bindings.h"

#include <stdatomic.h>

#include "bindings/requests.h"
#include "sampler/requests.h"

static PyTypeObject RequestType;
static RequestObject *_Atomic overdue;
static PyObject *current_request; /* A context variable. */
static PyObject *routes_module;

/* Every request gets its route here, once. */
static void set_route(RequestObject *self, PyObject *route)
{
    void *none = NULL;
    if (!PyBytes_Check(route) ||
        !__atomic_compare_exchange_n(&self->state.route, &none, route, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
        return;
    Py_INCREF(route);
    requests_note_route(&self->state);
}

/* Whatever went wrong in finding it, the request goes on without a route. */
int request_take_route(RequestObject *self, PyObject *route)
{
    if (route != NULL) {
        set_route(self, route);
        Py_DECREF(route);
    } else if (PyErr_Occurred()) {
        if (!PyErr_ExceptionMatches(PyExc_Exception))
            return -1;
        PyErr_Clear();
    }
    return 0;
}

int request_ask_for_route(RequestObject *self, bool is_last_chance)
{
    if (self->state.route != NULL)
        return 0;
    PyObject *subject;
    WITH_OBJECT_LOCKED(self, subject = Py_XNewRef(self->subject));
    int result = subject ? request_take_route(self, self->find_route(subject, is_last_chance)) : 0;
    Py_XDECREF(subject);
    return result;
}

static int ask_overdue(void *unused)
{
    RequestObject *request = atomic_exchange(&overdue, NULL);
    if (request != NULL) {
        PyObject *subject;
        WITH_OBJECT_LOCKED(request, subject = Py_XNewRef(request->subject));
        if (request_ask_for_route(request, false) == 0 && subject && !request->state.route)
            request_take_route(request, PyObject_CallMethod(routes_module, "of_running_django_view",
                                                            "(O)", subject));
        Py_XDECREF(subject);
        Py_DECREF(request);
    }
    return PyErr_Occurred() ? -1 : 0;
}

static void schedule_overdue(void)
{
    call_at_safe_point(ask_overdue);
}

/* The request is in this thread's context, so it stays alive until we hold it. */
static void note_overdue(RequestState *request)
{
    RequestObject *none = NULL;
    if (thread_is_attached() && atomic_compare_exchange_strong(&overdue, &none, request->object)) {
        Py_INCREF((PyObject *)request->object);
        countdown_afterwards(schedule_overdue);
    }
}

RequestObject *request_new(RouteFinder *find_route, PyObject *subject)
{
    static atomic_uint_least64_t last_id;
    RequestObject *self = PyObject_GC_New(RequestObject, &RequestType);
    if (self != NULL) {
        self->state = (RequestState){.id = ++last_id, .object = self};
        self->find_route = find_route;
        self->subject = Py_NewRef(subject);
        self->token = NULL;
        self->may_be_django = self->has_length = false;
        PyObject_GC_Track(self);
    }
    return self;
}

int request_enter(RequestObject *self)
{
    Py_XSETREF(self->token, PyContextVar_Set(current_request, (PyObject *)self));
    return self->token ? 0 : -1;
}

/* A coroutine that is dropped is closed in whatever context is running, and the reset fails. */
void request_leave(RequestObject *self)
{
    PyObject *type, *value, *traceback, *token = self->token;
    PyErr_Fetch(&type, &value, &traceback);
    self->token = NULL;
    if (token != NULL)
        PyContextVar_Reset(current_request, token);
    Py_XDECREF(token);
    PyErr_Restore(type, value, traceback);
}

/* A task that outlives the request keeps this object, and must not keep the request's data. */
int request_end(RequestObject *self)
{
    PyObject *type, *value, *traceback, *subject;
    PyErr_Fetch(&type, &value, &traceback);
    int result = request_ask_for_route(self, true);
    WITH_OBJECT_LOCKED(self, (subject = self->subject, self->subject = NULL));
    Py_XDECREF(subject);
    if (type != NULL)
        PyErr_Restore(type, value, traceback);
    return result;
}

static PyObject *begin_asgi_request(PyObject *module, PyObject *scope)
{
    RequestObject *self = request_new(route_of_asgi_scope, scope);
    if (self != NULL && request_enter(self) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *ask_django(RequestObject *self, PyObject *unused)
{
    bool has_failed = self->state.route == NULL &&
                      request_take_route(self, route_of_calling_django_handler()) < 0;
    return has_failed ? NULL : Py_NewRef(Py_None);
}

static PyObject *next_part(RequestObject *self, PyObject *parts)
{
    if (!PyIter_Check(parts))
        return PyErr_Format(PyExc_TypeError, "expected an iterator");
    if (request_enter(self) < 0)
        return NULL;
    PyObject *part = Py_TYPE(parts)->tp_iternext(parts);
    request_leave(self);
    if (part == NULL && !PyErr_Occurred())
        PyErr_SetNone(PyExc_StopIteration);
    return part;
}

static PyObject *end(RequestObject *self, PyObject *unused)
{
    int result = request_end(self);
    request_leave(self);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static int traverse(RequestObject *self, visitproc visit, void *arg)
{
    Py_VISIT(self->subject);
    Py_VISIT(self->token);
    return 0;
}

static void destroy(RequestObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF((PyObject *)self->state.route);
    Py_XDECREF(self->token);
    Py_XDECREF(self->subject);
    PyObject_GC_Del(self);
}

static PyTypeObject RequestType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.Request",
    .tp_basicsize = sizeof(RequestObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)traverse,
    .tp_dealloc = (destructor)destroy,
    .tp_methods =
        (PyMethodDef[]){
            {"ask_django", (PyCFunction)ask_django, METH_NOARGS, NULL},
            {"next_part", (PyCFunction)next_part, METH_O, NULL},
            {"end", (PyCFunction)end, METH_NOARGS, NULL},
            {0},
        },
};

static PyObject *begin_labels(PyObject *module, PyObject *type)
{
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, &PyBytes_Type))
        return PyErr_Format(PyExc_TypeError, "expected a subclass of bytes");
    requests_when_overdue(note_overdue);
    labels_begin(Py_NewRef(type), &RequestType);
    Py_RETURN_NONE;
}

static PyObject *count_label(PyObject *module, PyObject *pair)
{
    if (!PyBytes_Check(pair))
        return PyErr_Format(PyExc_TypeError, "expected bytes");
    requests_count_label(PyBytes_AS_STRING(pair), (size_t)PyBytes_GET_SIZE(pair));
    Py_RETURN_NONE;
}

static PyObject *begin_routes(PyObject *module, PyObject *routes)
{
    Py_XSETREF(routes_module, Py_NewRef(routes));
    if (current_request == NULL)
        current_request = PyContextVar_New("devheap.request", NULL);
    return current_request == NULL || routes_set_up(routes) < 0 ? NULL : Py_NewRef(Py_None);
}

int bind_labels(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"begin_labels", begin_labels, METH_O, NULL},
        {"count_label", count_label, METH_O, NULL},
        {"begin_routes", begin_routes, METH_O, NULL},
        {"begin_asgi_request", begin_asgi_request, METH_O, NULL},
        {0},
    };
    if (PyModule_AddType(module, &RequestType) < 0 || PyModule_AddType(module, &WSGICallerType) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
