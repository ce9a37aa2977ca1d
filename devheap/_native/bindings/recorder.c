#include "bindings/bindings.h"

#include "cpython/places.h"
#include "hooks/hooks.h"
#include "sampler/pages.h"
#include "system/native.h"

/* Below this interval, padding sampled blocks would add over 3% to a heap of small objects. */
#define DENSE_INTERVAL (16 * 1024)

typedef struct {
    PyObject_HEAD
    Recorder *recorder;
    PyObject *facts;
    bool hooked, native;
} RecorderObject;

static PyTypeObject RecorderType;

Recorder *recorder_of(PyObject *object)
{
    if (Py_IS_TYPE(object, &RecorderType))
        return ((RecorderObject *)object)->recorder;
    PyErr_SetString(PyExc_TypeError, "expected a Recorder");
    return NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    unsigned long long interval, depth, seed;
    int native, native_frames = false, only_this_thread = false;
    PyObject *facts;
    if (!PyArg_ParseTuple(arguments, "KKKpS|pp", &interval, &depth, &seed, &native, &facts,
                          &native_frames, &only_this_thread))
        return NULL;
    RecorderObject *self = (RecorderObject *)type->tp_alloc(type, 0);
    if (self == NULL)
        return NULL;
    Settings settings = {native_frames ? RECORDING_NATIVE_FRAMES : 0, interval, depth,
                         PyBytes_AS_STRING(facts), PyBytes_GET_SIZE(facts)};
    self->facts = Py_NewRef(facts);
    self->native = native;
    self->recorder = recorder_new(settings, seed);
    if (self->recorder == NULL) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->recorder->only_thread = only_this_thread ? system_thread() : 0;
    return (PyObject *)self;
}

static PyObject *start(RecorderObject *self, PyObject *unused)
{
    Recorder *recorder = self->recorder;
    if (recorder->observer.id != 0)
        return PyErr_Format(PyExc_RuntimeError, "a recorder starts only once");
    stack_watch_code();
    uint64_t flags = hooks_acquire(self->native, recorder->settings.interval < DENSE_INTERVAL);
    self->native = flags & RECORDING_NATIVE;
    self->hooked = true;
    recorder->settings.flags |= flags;
    residency_watch_begin(recorder);
    countdown_lock();
    recorder->store.header->flags |= recorder->settings.flags;
    recorder_start(recorder);
    countdown_unlock();
    return Py_NewRef(self->native ? Py_True : Py_False);
}

/* A child that has touched too few pages to pass the floor gets no file. */
static bool is_worth_measuring(const Recorder *recorder)
{
    if (!recorder->running || recorder->has_last_reading || recorder->store.header == NULL)
        return false;
    bool may_have_copied = recorder->settings.flags & RECORDING_FORKED &&
                           system_faulted_bytes() >= recorder->backing.child_floor;
    return !recorder->backing.is_child || recorder_is_above_floor(recorder) || may_have_copied;
}

static PyObject *stop(RecorderObject *self, PyObject *unused)
{
    if (__atomic_exchange_n(&self->hooked, false, __ATOMIC_ACQ_REL)) {
        hooks_check();
        if (is_worth_measuring(self->recorder))
            residency_measure(true);
        countdown_lock();
        recorder_stop(self->recorder);
        countdown_unlock();
        residency_watch_end();
        hooks_release(self->native);
    }
    Py_RETURN_NONE;
}

static void destroy(RecorderObject *self)
{
    if (self->recorder != NULL) {
        Py_DECREF(stop(self, NULL));
        recorder_free(self->recorder);
    }
    Py_XDECREF(self->facts);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *image(RecorderObject *self, PyObject *unused)
{
    size_t size;
    hooks_check();
    if (self->recorder->running)
        residency_measure(false);
    countdown_lock();
    Header *copy = recorder_image(self->recorder, &size);
    countdown_unlock();
    if (copy == NULL)
        return PyErr_NoMemory();
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)copy, (Py_ssize_t)size);
    pages_free(copy, size);
    return bytes;
}

static PyObject *measure_rss(RecorderObject *self, PyObject *is_last)
{
    residency_measure(is_last == Py_True);
    countdown_lock();
    if (is_last == Py_True)
        recorder_note_last_reading(self->recorder);
    countdown_unlock();
    Py_RETURN_NONE;
}

static PyObject *totals(RecorderObject *self, PyObject *unused)
{
    countdown_lock();
    const Header *header = self->recorder->store.header;
    unsigned long long live = header ? header->live : 0, peak = header ? header->peak : 0;
    countdown_unlock();
    return Py_BuildValue("KK", live, peak);
}

static PyObject *keep_in_file(RecorderObject *self, PyObject *arguments)
{
    const char *path, *stem, *spare = "";
    int is_child;
    unsigned long long floor, limit;
    if (!PyArg_ParseTuple(arguments, "yypKK|y", &path, &stem, &is_child, &floor, &limit, &spare))
        return NULL;
    Backing *backing = &self->recorder->backing;
    int error = strlen(path) < LONGEST_PATH && strlen(stem) < LONGEST_PATH ? 0 : ENAMETOOLONG;
    countdown_lock();
    if (error == 0) {
        backing->child_floor = floor;
        backing->disk_limit = limit;
        backing->pid = system_pid();
        strcpy(backing->path, path);
        strcpy(backing->stem, stem);
        strcpy(backing->spare, strlen(spare) < sizeof backing->spare ? spare : "");
        backing->wants_file = path[0] != '\0';
        if (is_child)
            backing_become_child(backing);
        error = backing_save(backing, &self->recorder->store, SAVE_ALL);
    }
    countdown_unlock();
    residency_note_file();
    errno = error;
    return error ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

static PyObject *note_complaint(RecorderObject *self, PyObject *unused)
{
    countdown_lock();
    Header *header = self->recorder->store.header;
    bool is_first = header != NULL && !(header->flags & RECORDING_COMPLAINED);
    if (is_first)
        header->flags |= RECORDING_COMPLAINED;
    countdown_unlock();
    return PyBool_FromLong(is_first);
}

static PyTypeObject RecorderType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.Recorder",
    .tp_basicsize = sizeof(RecorderObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods =
        (PyMethodDef[]){
            {"start", (PyCFunction)start, METH_NOARGS, NULL},
            {"stop", (PyCFunction)stop, METH_NOARGS, NULL},
            {"image", (PyCFunction)image, METH_NOARGS, NULL},
            {"measure_rss", (PyCFunction)measure_rss, METH_O, NULL},
            {"totals", (PyCFunction)totals, METH_NOARGS, NULL},
            {"keep_in_file", (PyCFunction)keep_in_file, METH_VARARGS, NULL},
            {"note_complaint", (PyCFunction)note_complaint, METH_NOARGS, NULL},
            {0},
        },
};

static PyObject *set_own_folder(PyObject *module, PyObject *folder)
{
    if (!PyUnicode_Check(folder))
        return PyErr_Format(PyExc_TypeError, "expected a str");
    place_set_own_folder(folder);
    Py_RETURN_NONE;
}

static PyObject *pause_thread(PyObject *module, PyObject *unused)
{
    countdown_pause();
    Py_RETURN_NONE;
}

static PyObject *unpause_thread(PyObject *module, PyObject *unused)
{
    countdown_unpause();
    Py_RETURN_NONE;
}

static PyObject *prepare_for_shutdown(PyObject *module, PyObject *unused)
{
    stack_forbid_detached_reads();
    stack_copies_wait();
    Py_RETURN_NONE;
}

int bind_recorder(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"set_own_folder", set_own_folder, METH_O, NULL},
        {"pause", pause_thread, METH_NOARGS, NULL},
        {"unpause", unpause_thread, METH_NOARGS, NULL},
        {"prepare_for_shutdown", prepare_for_shutdown, METH_NOARGS, NULL},
        {0},
    };
    if (countdown_init() < 0) {
        PyErr_SetFromErrno(PyExc_ImportError);
        return -1;
    }
    return PyModule_AddType(module, &RecorderType) < 0 ? -1
                                                       : PyModule_AddFunctions(module, functions);
}
