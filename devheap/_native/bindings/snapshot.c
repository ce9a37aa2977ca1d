#include "bindings/bindings.h"

#include "cpython/objects.h"
#include "cpython/proofs.h"
#include "cpython/recursion.h"
#include "snapshot/text.h"
#include "system/forked_copy.h"

typedef struct {
    PyObject_HEAD
    Snapshot snapshot;
    TextCursor cursor;
} HeapGraph;

static int to_walk_options(PyObject *scope, void *result)
{
    WalkOptions *options = result;
    if (!PyTuple_Check(scope)) {
        PyErr_SetString(PyExc_TypeError, "expected a tuple");
        return 0;
    }
    options->scope = scope;
    return PyArg_ParseTuple(scope, "O!O!O!O!O!S", &PyTuple_Type, &options->excluded_objects,
                            &PyTuple_Type, &options->excluded_threads, &PyDict_Type,
                            &options->thread_objects, &PyTuple_Type, &options->libraries,
                            &PyTuple_Type, &options->signal_handlers, &options->about);
}

static int to_recorder(PyObject *object, void *result)
{
    return object == Py_None || (*(Recorder **)result = recorder_of(object));
}

static bool set_ticks(Snapshot *snapshot, const Py_buffer *ticks)
{
    size_t count = (size_t)ticks->len / sizeof(Tick);
    if (!LIST_RESERVE(snapshot->ticks, count))
        return false;
    if ((snapshot->ticks.count = count))
        memcpy(snapshot->ticks.items, ticks->buf, count * sizeof(Tick));
    return true;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    WalkOptions options = {0};
    int redact;
    Recorder *recorder = NULL;
    Py_buffer ticks;
    if (!PyArg_ParseTuple(arguments, "O&pO&y*", to_walk_options, &options, &redact, to_recorder,
                          &recorder, &ticks))
        return NULL;
    options.with_values = !redact;
    HeapGraph *self = (HeapGraph *)type->tp_alloc(type, 0);
    if (self && !(set_ticks(&self->snapshot, &ticks) &&
                  take_snapshot(&self->snapshot, options, recorder))) {
        Py_CLEAR(self);
        PyErr_NoMemory();
    }
    PyBuffer_Release(&ticks);
    return (PyObject *)self;
}

static void destroy(HeapGraph *self)
{
    snapshot_free(&self->snapshot);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *node_count(HeapGraph *self, PyObject *unused)
{
    return PyLong_FromSize_t(self->snapshot.graph.nodes.count);
}

static PyObject *read_text(HeapGraph *self, PyObject *unused)
{
    PyObject *piece = PyBytes_FromStringAndSize(NULL, TEXT_PIECE_SIZE);
    if (piece)
        _PyBytes_Resize(&piece, (Py_ssize_t)next_text(&self->snapshot, &self->cursor,
                                                      PyBytes_AS_STRING(piece)));
    return piece;
}

static PyTypeObject HeapGraphType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.HeapGraph",
    .tp_basicsize = sizeof(HeapGraph),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods =
        (PyMethodDef[]){
            {"node_count", (PyCFunction)node_count, METH_NOARGS, NULL},
            {"read_text", (PyCFunction)read_text, METH_NOARGS, NULL},
            {0},
        },
};

static int save_from_copy(const Snapshot *snapshot, void *file)
{
    static char piece[TEXT_PIECE_SIZE];
    TextCursor cursor = {0};
    int status = copy_file_open(file);
    for (size_t size; status == 0 && (size = next_text(snapshot, &cursor, piece));)
        status = copy_file_write(file, piece, size);
    return status ? status : copy_file_finish(file);
}

static PyObject *snapshot_from_copy(PyObject *module, PyObject *arguments)
{
    WalkOptions options = {0};
    int redact;
    Recorder *recorder = NULL;
    CopyFile file = {0};
    if (!PyArg_ParseTuple(arguments, "O&pO&yyy", to_walk_options, &options, &redact, to_recorder,
                          &recorder, &file.folder, &file.draft, &file.path))
        return NULL;
    options.with_values = !redact;
    return PyLong_FromLong(
        take_snapshot_in_copy(&(Snapshot){0}, options, recorder, save_from_copy, &file));
}

static PyObject *start_snapshot_copy(PyObject *module, PyObject *arguments)
{
    WalkOptions options = {0};
    int redact;
    Recorder *recorder = NULL;
    Py_ssize_t budget;
    CopyFile file = {0};
    if (!PyArg_ParseTuple(arguments, "O&pO&nyyy", to_walk_options, &options, &redact, to_recorder,
                          &recorder, &budget, &file.folder, &file.draft, &file.path))
        return NULL;
    options.with_values = !redact;
    return PyLong_FromLong(start_snapshot_in_copy(
        &(Snapshot){0}, options, recorder, (size_t)Py_MAX(budget, 1), save_from_copy, &file));
}

static PyObject *prove_layouts(PyObject *module, PyObject *arguments)
{
    PyObject *instance, *generator;
    if (!PyArg_ParseTuple(arguments, "OO", &instance, &generator))
        return NULL;
    layouts_prove_for_snapshots(instance, generator);
    return PyBool_FromLong(proven.instances && proven.generators);
}

static PyObject *remembers(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(known_ids() != NULL);
}

static PyObject *forget(PyObject *module, PyObject *unused)
{
    forget_snapshots();
    Py_RETURN_NONE;
}

static PyObject *lend_frames(PyObject *module, PyObject *count)
{
    long frames = PyLong_AsLong(count);
    if (PyErr_Occurred())
        return NULL;
    recursion_lend((int)frames);
    Py_RETURN_NONE;
}

static PyObject *find_by_id(PyObject *module, PyObject *arguments)
{
    WalkOptions options = {0};
    unsigned int id;
    if (!PyArg_ParseTuple(arguments, "O&I", to_walk_options, &options, &id))
        return NULL;
    PyObject *found = find_object(id, options);
    return found ? found : PyErr_Format(PyExc_LookupError, "no live object has the id %u", id);
}

int bind_snapshot(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"snapshot_from_copy", snapshot_from_copy, METH_VARARGS, NULL},
        {"start_snapshot_copy", start_snapshot_copy, METH_VARARGS, NULL},
        {"prove_snapshot_layouts", prove_layouts, METH_VARARGS, NULL},
        {"remembers_snapshot", remembers, METH_NOARGS, NULL},
        {"forget_snapshots", forget, METH_NOARGS, NULL},
        {"lend_frames", lend_frames, METH_O, NULL},
        {"find_object", find_by_id, METH_VARARGS, NULL},
        {0},
    };
    objects_init();
    if (PyModule_AddType(module, &HeapGraphType) < 0 || bind_trigger(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
