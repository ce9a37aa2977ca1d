#include "linux/cpu/bindings.h"

#include "linux/process/hiding.h"
#include "process/ending.h"
#include "sampler/pages.h"

typedef struct {
    PyObject_HEAD
    Profiler *profiler;
} CpuRecorderObject;

static PyTypeObject CpuRecorderType;

Profiler *profiler_of(PyObject *object)
{
    if (Py_IS_TYPE(object, &CpuRecorderType))
        return ((CpuRecorderObject *)object)->profiler;
    PyErr_SetString(PyExc_TypeError, "expected a CpuRecorder");
    return NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    unsigned long long interval;
    int record_samples;
    PyObject *facts;
    if (!PyArg_ParseTuple(arguments, "KpS", &interval, &record_samples, &facts))
        return NULL;
    CpuRecorderObject *self = (CpuRecorderObject *)type->tp_alloc(type, 0);
    if (self == NULL)
        return NULL;
    Settings settings = {.interval = interval,
                         .facts = PyBytes_AS_STRING(facts),
                         .facts_size = PyBytes_GET_SIZE(facts)};
    Py_BEGIN_ALLOW_THREADS
    hiding_install();
    Py_END_ALLOW_THREADS
    self->profiler = profiler_start(settings, record_samples);
    if (self->profiler != NULL)
        return (PyObject *)self;
    PyErr_SetFromErrno(PyExc_OSError);
    Py_DECREF(self);
    return NULL;
}

static void destroy(CpuRecorderObject *self)
{
    if (self->profiler != NULL)
        profiler_free(self->profiler);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *stop(CpuRecorderObject *self, PyObject *unused)
{
    profiler_stop(self->profiler);
    Py_RETURN_NONE;
}

static PyObject *is_running(CpuRecorderObject *self, PyObject *unused)
{
    return PyBool_FromLong(profiler_is_running(self->profiler));
}

PyObject *image_as_bytes(const Profiler *profiler, Header *image, size_t size)
{
    if (image == NULL)
        return profiler_was_forked(profiler) ? Py_NewRef(Py_None) : PyErr_NoMemory();
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)image, (Py_ssize_t)size);
    pages_free(image, size);
    return bytes;
}

static Header *take_image(void *profiler, size_t *size)
{
    return profiler_image(profiler, 0, size);
}

static PyObject *image(CpuRecorderObject *self, PyObject *unused)
{
    size_t size = 0;
    Header *copy = take_image(self->profiler, &size);
    return image_as_bytes(self->profiler, copy, size);
}

static PyObject *write_at_ending(CpuRecorderObject *self, PyObject *unused)
{
    Py_INCREF(self);
    ending_add_cpu_image(take_image, self->profiler);
    Py_RETURN_NONE;
}

static PyTypeObject CpuRecorderType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.CpuRecorder",
    .tp_basicsize = sizeof(CpuRecorderObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods =
        (PyMethodDef[]){
            {"stop", (PyCFunction)stop, METH_NOARGS, NULL},
            {"is_running", (PyCFunction)is_running, METH_NOARGS, NULL},
            {"image", (PyCFunction)image, METH_NOARGS, NULL},
            {"write_at_ending", (PyCFunction)write_at_ending, METH_NOARGS, NULL},
            {0},
        },
};

int bind_cpu(PyObject *module)
{
    return PyModule_AddType(module, &CpuRecorderType);
}
