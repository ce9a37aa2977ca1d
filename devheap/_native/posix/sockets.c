/* The live server's sockets. A program may close any descriptor and open a file of its own under
 * that number, so each call first checks that the number still leads to our socket. The check and
 * the call are made under the GIL and never block; all waiting is done by `poll`, which takes
 * nothing from a descriptor. */
#define PY_SSIZE_T_CLEAN
#include "posix/posix.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* High, so that the program's own files get the numbers that they would get without us. */
enum { LOWEST_NUMBER = 300, CHECK_MILLISECONDS = 1000, RECEIVE_SIZE = 1 << 14 };

typedef struct {
    PyObject_HEAD
    int number;
    dev_t device;
    ino_t inode;
} Socket;

static PyTypeObject SocketType;

/* Otherwise errno is EBADF. */
static bool is_ours(const Socket *self)
{
    struct stat status;
    if (fstat(self->number, &status) == 0 && status.st_dev == self->device &&
        status.st_ino == self->inode)
        return true;
    errno = EBADF;
    return false;
}

static PyObject *adopt(int number)
{
    int moved = fcntl(number, F_DUPFD_CLOEXEC, LOWEST_NUMBER);
    if (moved >= 0) {
        close(number);
        number = moved;
    }
    struct stat status;
    if (fstat(number, &status) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    fcntl(number, F_SETFL, O_NONBLOCK);
    Socket *self = PyObject_New(Socket, &SocketType);
    if (self == NULL) {
        close(number);
        return NULL;
    }
    self->number = number;
    self->device = status.st_dev;
    self->inode = status.st_ino;
    return (PyObject *)self;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    int number;
    return PyArg_ParseTuple(arguments, "i", &number) ? adopt(number) : NULL;
}

/* False with an exception set. A negative time has no end. */
static bool wait_for(Socket *self, short event, double seconds)
{
    struct pollfd wanted = {self->number, event, 0};
    double left = seconds * 1000;
    int ready = 0;
    Py_BEGIN_ALLOW_THREADS
    /* Closing a descriptor wakes nobody, so look again now and then. */
    for (; ready <= 0 && (seconds < 0 || left > 0) && is_ours(self); left -= CHECK_MILLISECONDS)
        ready = poll(&wanted, 1,
                     seconds < 0 || left > CHECK_MILLISECONDS ? CHECK_MILLISECONDS : (int)left + 1);
    Py_END_ALLOW_THREADS
    if (!is_ours(self))
        PyErr_SetFromErrno(PyExc_OSError);
    else if (ready <= 0)
        PyErr_SetNone(PyExc_TimeoutError);
    return !PyErr_Occurred();
}

static PyObject *accept_client(Socket *self, PyObject *unused)
{
    while (wait_for(self, POLLIN, -1)) {
        int number = accept4(self->number, NULL, NULL, SOCK_CLOEXEC), on = 1;
        if (number >= 0) {
            setsockopt(number, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
            setsockopt(number, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
            return adopt(number);
        }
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
    while (wait_for(self, POLLIN, seconds)) {
        ssize_t size = recv(self->number, data, sizeof data, 0);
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
        /* The program may have given SIGPIPE its default back. */
        ssize_t sent = is_ours(self) ? send(self->number, data, (size_t)left, MSG_NOSIGNAL) : -1;
        if (sent >= 0) {
            data += sent;
            left -= sent;
        } else if (errno != EAGAIN)
            return PyErr_SetFromErrno(PyExc_OSError);
        else if (!wait_for(self, POLLOUT, seconds))
            return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *shut_down(Socket *self, PyObject *unused)
{
    if (is_ours(self))
        shutdown(self->number, SHUT_RDWR);
    Py_RETURN_NONE;
}

static PyObject *close_socket(Socket *self, PyObject *unused)
{
    if (is_ours(self))
        close(self->number);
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
