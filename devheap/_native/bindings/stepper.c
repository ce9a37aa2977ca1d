#include "bindings/bindings.h"

#include <stdatomic.h>

#include "hooks/hooks.h"
#include "sampler/stepper.h"

typedef struct {
    PyObject_HEAD
    bool running, native;
    Stepper stepper;
} StepperObject;

static PyObject *deliver;
static atomic_bool delivery_is_due;

static int deliver_now(void *unused)
{
    atomic_store(&delivery_is_due, false);
    countdown_pause();
    PyObject *result = PyObject_CallNoArgs(deliver);
    countdown_unpause();
    Py_XDECREF(result);
    /* Ctrl-C may land in a callback, and belongs to the program. */
    if (result == NULL && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        return -1;
    if (result == NULL)
        PyErr_WriteUnraisable(deliver);
    return 0;
}

static void ask_for_delivery(void)
{
    if (!atomic_exchange(&delivery_is_due, true) && !call_at_safe_point(deliver_now))
        atomic_store(&delivery_is_due, false);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    unsigned long long step;
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "KO", &step, &function))
        return NULL;
    if (deliver == NULL)
        deliver = Py_NewRef(function);
    countdown_pause();
    StepperObject *self = (StepperObject *)type->tp_alloc(type, 0);
    countdown_unpause();
    if (self == NULL)
        return NULL;
    stepper_init(&self->stepper, step, ask_for_delivery);
    self->native = hooks_acquire(true, true) & RECORDING_NATIVE;
    self->running = true;
    countdown_lock();
    countdown_add(&self->stepper.observer);
    countdown_unlock();
    return (PyObject *)self;
}

static PyObject *stop(StepperObject *self, PyObject *unused)
{
    if (__atomic_exchange_n(&self->running, false, __ATOMIC_ACQ_REL)) {
        countdown_lock();
        countdown_remove(&self->stepper.observer);
        countdown_unlock();
        hooks_release(self->native);
    }
    Py_RETURN_NONE;
}

static void destroy(StepperObject *self)
{
    Py_DECREF(stop(self, NULL));
    Py_TYPE(self)->tp_free(self);
}

static PyObject *take(StepperObject *self, PyObject *unused)
{
    StepEvent event;
    countdown_lock();
    bool found = stepper_take(&self->stepper, &event);
    countdown_unlock();
    return found ? Py_BuildValue("KKK", event.bytes, event.address, event.size)
                 : Py_NewRef(Py_None);
}

static PyObject *set_step(StepperObject *self, PyObject *number)
{
    uint64_t step = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred())
        return NULL;
    countdown_lock();
    stepper_set_step(&self->stepper, step);
    countdown_unlock();
    Py_RETURN_NONE;
}

static PyTypeObject StepperType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.Stepper",
    .tp_basicsize = sizeof(StepperObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods =
        (PyMethodDef[]){
            {"stop", (PyCFunction)stop, METH_NOARGS, NULL},
            {"take", (PyCFunction)take, METH_NOARGS, NULL},
            {"set_step", (PyCFunction)set_step, METH_O, NULL},
            {0},
        },
};

static PyObject *report_unraisable(PyObject *module, PyObject *arguments)
{
    PyObject *error, *culprit;
    if (!PyArg_ParseTuple(arguments, "O!O", PyExc_BaseException, &error, &culprit))
        return NULL;
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
    PyErr_WriteUnraisable(culprit);
    Py_RETURN_NONE;
}

int bind_stepper(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"report_unraisable", report_unraisable, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddType(module, &StepperType) < 0 ? -1
                                                      : PyModule_AddFunctions(module, functions);
}
