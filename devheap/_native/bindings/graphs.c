#include "bindings/bindings.h"

#include "graphs/search.h"

enum { FIRST_EDGES, TARGETS, USABLE, FIRST_RESULT, SECOND_RESULT, BUFFER_COUNT };

static bool is_sound(const Links *links, const Py_buffer *buffers)
{
    size_t edge_count = (size_t)buffers[USABLE].len, result_size = links->node_count * (size_t)4;
    if (buffers[FIRST_EDGES].len < 8 || (size_t)buffers[TARGETS].len != edge_count * 4 ||
        (size_t)buffers[FIRST_RESULT].len != result_size ||
        (size_t)buffers[SECOND_RESULT].len != result_size ||
        links->first_edges[links->node_count] != edge_count)
        return false;
    for (uint32_t node = 0; node < links->node_count; node++)
        if (links->first_edges[node] > links->first_edges[node + 1])
            return false;
    for (size_t edge = 0; edge < edge_count; edge++)
        if (links->targets[edge] >= links->node_count)
            return false;
    return true;
}

static PyObject *run_search(PyObject *arguments, bool search(const Links *, uint32_t *, uint32_t *))
{
    Py_buffer buffers[BUFFER_COUNT];
    if (!PyArg_ParseTuple(arguments, "y*y*y*w*w*", &buffers[FIRST_EDGES], &buffers[TARGETS],
                          &buffers[USABLE], &buffers[FIRST_RESULT], &buffers[SECOND_RESULT]))
        return NULL;
    Links links = {(uint32_t)(buffers[FIRST_EDGES].len / 4 - 1), buffers[FIRST_EDGES].buf,
                   buffers[TARGETS].buf, buffers[USABLE].buf};
    if (!is_sound(&links, buffers))
        PyErr_SetString(PyExc_ValueError, "the arrays do not describe one graph");
    else if (!search(&links, buffers[FIRST_RESULT].buf, buffers[SECOND_RESULT].buf))
        PyErr_NoMemory();
    for (int index = 0; index < BUFFER_COUNT; index++)
        PyBuffer_Release(&buffers[index]);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *search_breadth_first(PyObject *module, PyObject *arguments)
{
    return run_search(arguments, breadth_first);
}

static PyObject *search_dominators(PyObject *module, PyObject *arguments)
{
    return run_search(arguments, dominator_tree);
}

static PyMethodDef functions[] = {
    {"breadth_first", search_breadth_first, METH_VARARGS, NULL},
    {"dominator_tree", search_dominators, METH_VARARGS, NULL},
    {0},
};

int bind_graphs(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
