/* The live server's sockets. A program may close any descriptor and open a file of its own under
 * that number, so each call first checks that the number still leads to our socket. The check and
 * the call are made under the GIL and never block; all waiting is done by `socket_wait`, which
 * takes nothing from a descriptor. */
#define PY_SSIZE_T_CLEAN
#include "bindings/bindings.h"

#include "system/sockets.h"

enum { CHECK_MILLISECONDS = 1000, RECEIVE_SIZE = 1 << 14 };

typedef struct {
    PyObject_HEAD
    SystemSocket socket;
} Socket;

static PyTypeObject SocketType;

static bool is_ours(const Socket *self)
{
    return socket_is_ours(&self->socket);
}

static PyObject *adopt(intptr_t number)
{
    SystemSocket socket;
    if (!socket_adopt(number, &socket))
        return PyErr_SetFromErrno(PyExc_OSError);
    Socket *self = PyObject_New(Socket, &SocketType);
    if (self == NULL)
        socket_close(&socket);
    else
        self->socket = socket;
    return (PyObject *)self;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    Py_ssize_t number;
    return PyArg_ParseTuple(arguments, "n", &number) ? adopt(number) : NULL;
}

/* False with an exception set. A negative time has no end. */
static bool wait_for(Socket *self, bool to_write, double seconds)
{
    double left = seconds * 1000;
    int ready = 0;
    Py_BEGIN_ALLOW_THREADS
    /* Closing a descriptor wakes nobody, so look again now and then. */
    for (; ready <= 0 && (seconds < 0 || left > 0) && is_ours(self); left -= CHECK_MILLISECONDS)
        ready = socket_wait(&self->socket, to_write,
                            seconds < 0 || left > CHECK_MILLISECONDS ? CHECK_MILLISECONDS
                                                                     : (int)left + 1);
    Py_END_ALLOW_THREADS
    if (!is_ours(self))
        PyErr_SetFromErrno(PyExc_OSError);
    else if (ready <= 0)
        PyErr_SetNone(PyExc_TimeoutError);
    return !PyErr_Occurred();
}

static PyObject *accept_client(Socket *self, PyObject *unused)
{
    while (wait_for(self, false, -1)) {
        intptr_t number = socket_accept(&self->socket);
        if (number >= 0)
            return adopt(number);
        if (errno != EAGAIN)
            return PyErr_SetFromErrno(PyExc_OSError);
    }
    return NULL;
}

static PyObject *receive(Socket *self, PyObject *arguments)
{
    double seconds;
    if (!PyArg_ParseTuple(arguments, "d", &seconds))
        return NULL;
    char data[RECEIVE_SIZE];
    while (wait_for(self, false, seconds)) {
        ptrdiff_t size = socket_receive(&self->socket, data, sizeof data);
        if (size >= 0)
            return PyBytes_FromStringAndSize(data, size);
        if (errno != EAGAIN)
            return PyErr_SetFromErrno(PyExc_OSError);
    }
    return NULL;
}

static PyObject *send_all(Socket *self, PyObject *arguments)
{
    const char *data;
    Py_ssize_t left;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "y#d", &data, &left, &seconds))
        return NULL;
    while (left > 0) {
        ptrdiff_t sent = is_ours(self) ? socket_send(&self->socket, data, (size_t)left) : -1;
        if (sent >= 0) {
            data += sent;
            left -= sent;
        } else if (errno != EAGAIN)
            return PyErr_SetFromErrno(PyExc_OSError);
        else if (!wait_for(self, true, seconds))
            return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *shut_down(Socket *self, PyObject *unused)
{
    if (is_ours(self))
        socket_shut_down(&self->socket);
    Py_RETURN_NONE;
}

static PyObject *close_socket(Socket *self, PyObject *unused)
{
    if (is_ours(self))
        socket_close(&self->socket);
    Py_RETURN_NONE;
}

static PyTypeObject SocketType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.Socket",
    .tp_basicsize = sizeof(Socket),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_methods =
        (PyMethodDef[]){
            {"accept", (PyCFunction)accept_client, METH_NOARGS, NULL},
            {"receive", (PyCFunction)receive, METH_VARARGS, NULL},
            {"send", (PyCFunction)send_all, METH_VARARGS, NULL},
            {"shut_down", (PyCFunction)shut_down, METH_NOARGS, NULL},
            {"close", (PyCFunction)close_socket, METH_NOARGS, NULL},
            {0},
        },
};

int bind_sockets(PyObject *module)
{
    return PyModule_AddType(module, &SocketType);
}
