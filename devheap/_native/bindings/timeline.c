#define PY_SSIZE_T_CLEAN
#include "bindings/bindings.h"

#include "snapshot/clock.h"
#include "snapshot/identity.h"

typedef struct {
    PyObject_HEAD
    PyObject *recorder;
    Clock clock;
} ClockObject;

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    PyObject *object;
    Recorder *recorder = PyArg_ParseTuple(arguments, "O", &object) ? recorder_of(object) : NULL;
    ClockObject *self = recorder ? (ClockObject *)type->tp_alloc(type, 0) : NULL;
    if (self == NULL)
        return NULL;
    self->recorder = Py_NewRef(object);
    countdown_lock();
    clock_start(&self->clock, recorder);
    countdown_unlock();
    return (PyObject *)self;
}

static void destroy(ClockObject *self)
{
    countdown_lock();
    countdown_remove(&self->clock.observer);
    countdown_unlock();
    Py_DECREF(self->recorder);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *read_clock(ClockObject *self, PyObject *unused)
{
    countdown_lock();
    clock_catch_up(&self->clock);
    Clock clock = self->clock;
    countdown_unlock();
    return Py_BuildValue("Ky#", (unsigned long long)clock.period, (char *)clock.last_ordinals,
                         (Py_ssize_t)(clock.used * sizeof *clock.last_ordinals));
}

static void tally(const Blocks *blocks, const uint64_t *ordinals, size_t count, uint64_t *totals)
{
    FOR_EACH_BLOCK(blocks, block) {
        size_t low = 0, high = count;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (ordinals[middle] < block->ordinal)
                low = middle + 1;
            else
                high = middle;
        }
        totals[2 * low]++;
        totals[2 * low + 1] += block->size;
    }
}

static PyObject *tally_live_blocks(ClockObject *self, PyObject *ordinals)
{
    if (!PyBytes_Check(ordinals))
        return PyErr_Format(PyExc_TypeError, "expected bytes");
    size_t count = (size_t)PyBytes_GET_SIZE(ordinals) / sizeof(uint64_t);
    uint64_t *totals = calloc(count + 1, 2 * sizeof *totals);
    if (totals == NULL)
        return PyErr_NoMemory();
    const Recorder *recorder = self->clock.recorder;
    countdown_lock();
    unsigned long long last_ordinal = recorder->last_ordinal;
    tally(&recorder->blocks, (uint64_t *)PyBytes_AS_STRING(ordinals), count, totals);
    countdown_unlock();
    PyObject *result = Py_BuildValue("Ky#", last_ordinal, (char *)totals,
                                     (Py_ssize_t)((count + 1) * 2 * sizeof *totals));
    free(totals);
    return result;
}

static PyTypeObject ClockType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.Clock",
    .tp_basicsize = sizeof(ClockObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods =
        (PyMethodDef[]){
            {"read", (PyCFunction)read_clock, METH_NOARGS, NULL},
            {"tally_live_blocks", (PyCFunction)tally_live_blocks, METH_O, NULL},
            {0},
        },
};

static PyObject *set_ids_aside(PyObject *module, PyObject *arguments)
{
    unsigned int count;
    if (!PyArg_ParseTuple(arguments, "I", &count))
        return NULL;
    return PyLong_FromUnsignedLong(reserve_ids(count));
}

int bind_timeline(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"reserve_ids", set_ids_aside, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddType(module, &ClockType) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
