#include "bindings/bindings.h"

#include "snapshot/taking.h"
#include "snapshot/text.h"

enum { ROWS_PER_CHUNK = 1 << 13, CHUNK_SIZE = 1 << 17 };

typedef struct {
    PyObject_HEAD
    Snapshot snapshot;
} HeapGraph;

static int to_walk_options(PyObject *scope, void *result)
{
    WalkOptions *options = result;
    if (!PyTuple_Check(scope)) {
        PyErr_SetString(PyExc_TypeError, "expected a tuple");
        return 0;
    }
    return PyArg_ParseTuple(scope, "O!O!O!", &PyTuple_Type, &options->excluded_objects,
                            &PyTuple_Type, &options->excluded_threads, &PyDict_Type,
                            &options->thread_objects);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    WalkOptions options = {0};
    int redact;
    PyObject *source;
    Py_buffer ticks;
    if (!PyArg_ParseTuple(arguments, "O&pOw*", to_walk_options, &options, &redact, &source, &ticks))
        return NULL;
    options.with_values = !redact;
    Recorder *recorder = source == Py_None ? NULL : recorder_of(source);
    HeapGraph *self = PyErr_Occurred() ? NULL : (HeapGraph *)type->tp_alloc(type, 0);
    size_t tick_count = (size_t)ticks.len / sizeof(Tick);
    if (self && !take_snapshot(&self->snapshot, options, recorder, ticks.buf, tick_count)) {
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

static PyObject *counts(HeapGraph *self, PyObject *unused)
{
    const Graph *graph = &self->snapshot.graph;
    return Py_BuildValue("nnn", (Py_ssize_t)graph->nodes.count, (Py_ssize_t)graph->edges.count,
                         (Py_ssize_t)self->snapshot.traces.function_count);
}

static PyObject *chunk_of_rows(const Graph *graph, size_t count, size_t number,
                               char *write(char *, const Graph *, size_t, size_t))
{
    size_t start = number * ROWS_PER_CHUNK, stop = Py_MIN(count, start + ROWS_PER_CHUNK);
    char *text = malloc(ROWS_PER_CHUNK * LONGEST_ROW_TEXT);
    if (text == NULL)
        return PyErr_NoMemory();
    char *end = write(text, graph, start, stop), *first = text + (number == 0 && end > text);
    PyObject *chunk = PyBytes_FromStringAndSize(first, end - first);
    free(text);
    return chunk;
}

static PyObject *chunk_of_text(const char *text, size_t size, size_t skipped, size_t number)
{
    size_t start = skipped + number * CHUNK_SIZE;
    if (start >= size)
        return PyBytes_FromString("");
    return PyBytes_FromStringAndSize(text + start, (Py_ssize_t)Py_MIN(size - start, CHUNK_SIZE));
}

static PyObject *chunk(HeapGraph *self, PyObject *arguments)
{
    const char *key;
    unsigned int number;
    if (!PyArg_ParseTuple(arguments, "sI", &key, &number))
        return NULL;
    const Graph *graph = &self->snapshot.graph;
    const Traces *traces = &self->snapshot.traces;
    if (strcmp(key, "nodes") == 0)
        return chunk_of_rows(graph, graph->nodes.count, number, write_nodes);
    if (strcmp(key, "edges") == 0)
        return chunk_of_rows(graph, graph->edges.count, number, write_edges);
    if (strcmp(key, "trace_function_infos") == 0)
        return chunk_of_text(traces->functions.items, traces->functions.count, 0, number);
    if (strcmp(key, "trace_tree") == 0)
        return chunk_of_text(traces->tree.items, traces->tree.count, 0, number);
    if (strcmp(key, "strings") == 0) /* without the first one's comma */
        return chunk_of_text(graph->strings.text.items, graph->strings.text.count, 1, number);
    return PyErr_Format(PyExc_KeyError, "%s", key);
}

static PyTypeObject HeapGraphType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "devheap._native.core.HeapGraph",
    .tp_basicsize = sizeof(HeapGraph),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = (destructor)destroy,
    .tp_methods = (PyMethodDef[]){
        {"counts", (PyCFunction)counts, METH_NOARGS, NULL},
        {"chunk", (PyCFunction)chunk, METH_VARARGS, NULL},
        {0},
    },
};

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
        {"find_object", find_by_id, METH_VARARGS, NULL},
        {0},
    };
    if (PyModule_AddType(module, &HeapGraphType) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
