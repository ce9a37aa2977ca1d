#include "bindings/bindings.h"

#include <stdatomic.h>

#include "sampler/requests.h"

typedef struct {
    PyObject_HEAD
    RequestState state;
    PyObject *find_route, *subject;
} RequestObject;

static PyTypeObject RequestType;
static RequestObject *_Atomic overdue;

static void set_route(RequestObject *self, PyObject *route)
{
    void *none = NULL;
    if (!PyBytes_Check(route) ||
        !__atomic_compare_exchange_n(&self->state.route, &none, route, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
        return;
    Py_INCREF(route);
    if (__atomic_load_n(&self->state.samples_waiting, __ATOMIC_SEQ_CST) > 0) {
        countdown_lock();
        requests_settle(&self->state);
        countdown_unlock();
    }
}

/* Whatever goes wrong in here, the request goes on without a route. */
static void ask_for_route(RequestObject *self, bool is_last_chance)
{
    if (self->state.route != NULL)
        return;
    PyObject *arguments[] = {NULL, is_last_chance ? Py_True : Py_False};
    WITH_OBJECT_LOCKED(self, arguments[0] = Py_XNewRef(self->subject));
    PyObject *route =
        arguments[0] ? PyObject_Vectorcall(self->find_route, arguments, 2, NULL) : NULL;
    if (route != NULL)
        set_route(self, route);
    else if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    Py_XDECREF(route);
    Py_XDECREF(arguments[0]);
}

static int ask_overdue(void *unused)
{
    RequestObject *request = atomic_exchange(&overdue, NULL);
    if (request != NULL) {
        ask_for_route(request, false);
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

static PyObject *create(PyObject *type, PyObject *const *arguments, size_t count, PyObject *names)
{
    static atomic_uint_least64_t last_id;
    if (PyVectorcall_NARGS(count) != 2)
        return PyErr_Format(PyExc_TypeError, "expected a function and its argument");
    RequestObject *self = PyObject_New(RequestObject, &RequestType);
    if (self != NULL) {
        self->state = (RequestState){.id = ++last_id, .object = self};
        self->find_route = Py_NewRef(arguments[0]);
        self->subject = Py_NewRef(arguments[1]);
    }
    return (PyObject *)self;
}

static PyObject *route(RequestObject *self, PyObject *text)
{
    set_route(self, text);
    Py_RETURN_NONE;
}

/* A task that outlives the request keeps this object, and must not keep the request's data. */
static PyObject *end(RequestObject *self, PyObject *unused)
{
    ask_for_route(self, true);
    PyObject *subject;
    WITH_OBJECT_LOCKED(self, (subject = self->subject, self->subject = NULL));
    Py_XDECREF(subject);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static void destroy(RequestObject *self)
{
    Py_XDECREF((PyObject *)self->state.route);
    Py_DECREF(self->find_route);
    Py_XDECREF(self->subject);
    PyObject_Free(self);
}

static PyTypeObject RequestType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "devheap._native.core.Request",
    .tp_basicsize = sizeof(RequestObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_vectorcall = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = (PyMethodDef[]){
        {"set_route", (PyCFunction)route, METH_O, NULL},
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

int bind_labels(PyObject *module)
{
    static PyMethodDef functions[] = {{"begin_labels", begin_labels, METH_O, NULL}, {0}};
    return PyModule_AddType(module, &RequestType) < 0 ? -1
                                                      : PyModule_AddFunctions(module, functions);
}
