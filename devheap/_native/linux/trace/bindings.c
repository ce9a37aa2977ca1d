#include "linux/cpu/bindings.h"

#include "linux/trace/tracer.h"
#include "process/ending.h"

typedef struct {
    PyObject_HEAD
    Tracer *tracer;
    Profiler *profiler;
    PyObject *sources; /* Keeps the two recorders alive. */
} TraceRecorderObject;

static PyObject *generation_key, *collected_key;

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    PyObject *cpu, *heap;
    if (!PyArg_ParseTuple(arguments, "OO", &cpu, &heap))
        return NULL;
    Profiler *profiler = profiler_of(cpu);
    Recorder *recorder = profiler ? recorder_of(heap) : NULL;
    TraceRecorderObject *self = recorder ? (TraceRecorderObject *)type->tp_alloc(type, 0) : NULL;
    if (self == NULL)
        return NULL;
    self->sources = Py_NewRef(arguments);
    self->profiler = profiler;
    if ((self->tracer = tracer_start(profiler, recorder)) != NULL)
        return (PyObject *)self;
    PyErr_SetFromErrno(PyExc_OSError);
    Py_DECREF(self);
    return NULL;
}

static void destroy(TraceRecorderObject *self)
{
    if (self->tracer != NULL)
        tracer_free(self->tracer);
    Py_XDECREF(self->sources);
    Py_TYPE(self)->tp_free(self);
}

static size_t number_in(PyObject *details, PyObject *key)
{
    PyObject *value = PyDict_GetItem(details, key);
    size_t number = value && PyLong_Check(value) ? PyLong_AsSize_t(value) : 0;
    return PyErr_Occurred() ? (PyErr_Clear(), 0) : number;
}

/* In C, so that no frame is pushed and nothing allocated at each of thousands a second. */
static PyObject *on_collection(TraceRecorderObject *self, PyObject *const *arguments,
                               Py_ssize_t count)
{
    if (count != 2 || !PyUnicode_Check(arguments[0]) || !PyDict_Check(arguments[1]))
        return PyErr_Format(PyExc_TypeError, "expected a phase and a dict");
    if (PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0)
        tracer_begin_collection(self->tracer, (int)number_in(arguments[1], generation_key));
    else
        tracer_end_collection(self->tracer, number_in(arguments[1], collected_key));
    Py_RETURN_NONE;
}

static PyObject *name_thread(TraceRecorderObject *self, PyObject *arguments)
{
    int thread;
    PyObject *name;
    if (!PyArg_ParseTuple(arguments, "iS", &thread, &name))
        return NULL;
    tracer_name_thread(self->tracer, thread, PyBytes_AS_STRING(name));
    Py_RETURN_NONE;
}

static PyObject *stop(TraceRecorderObject *self, PyObject *unused)
{
    tracer_stop(self->tracer);
    Py_RETURN_NONE;
}

static Header *take_image(void *tracer, size_t *size)
{
    return tracer_image(tracer, size);
}

static PyObject *image(TraceRecorderObject *self, PyObject *unused)
{
    size_t size = 0;
    Header *copy = tracer_image(self->tracer, &size);
    return image_as_bytes(self->profiler, copy, size);
}

static PyObject *write_at_ending(TraceRecorderObject *self, PyObject *unused)
{
    Py_INCREF(self);
    ending_add_cpu_image(take_image, self->tracer);
    Py_RETURN_NONE;
}

static PyTypeObject TraceRecorderType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.TraceRecorder",
    .tp_basicsize = sizeof(TraceRecorderObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods =
        (PyMethodDef[]){
            {"on_collection", (PyCFunction)(void (*)(void))on_collection, METH_FASTCALL, NULL},
            {"name_thread", (PyCFunction)name_thread, METH_VARARGS, NULL},
            {"stop", (PyCFunction)stop, METH_NOARGS, NULL},
            {"image", (PyCFunction)image, METH_NOARGS, NULL},
            {"write_at_ending", (PyCFunction)write_at_ending, METH_NOARGS, NULL},
            {0},
        },
};

int bind_trace(PyObject *module)
{
    generation_key = PyUnicode_InternFromString("generation");
    collected_key = generation_key ? PyUnicode_InternFromString("collected") : NULL;
    return collected_key ? PyModule_AddType(module, &TraceRecorderType) : -1;
}
