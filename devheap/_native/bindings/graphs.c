#include "bindings/bindings.h"

#include "graphs/search.h"

enum { FIRST_EDGES, TARGETS, USABLE, STAGES, FIRST_RESULT, SECOND_RESULT, BUFFER_COUNT };

static bool is_sound(const Links *links, const Py_buffer *buffers)
{
    size_t edge_count = (size_t)buffers[USABLE].len, result_size = links->node_count * (size_t)4;
    if (buffers[FIRST_EDGES].len < 8 || (size_t)buffers[TARGETS].len != edge_count * 4 ||
        (size_t)buffers[STAGES].len != links->node_count ||
        (size_t)buffers[FIRST_RESULT].len != result_size ||
        (size_t)buffers[SECOND_RESULT].len != result_size ||
        links->first_edges[links->node_count] != edge_count)
        return false;
    bool is_wrong = false;
    for (uint32_t node = 0; node < links->node_count; node++)
        is_wrong |= links->first_edges[node] > links->first_edges[node + 1];
    for (size_t edge = 0; edge < edge_count; edge++)
        is_wrong |= links->targets[edge] >= links->node_count;
    return !is_wrong;
}

static PyObject *run_search(PyObject *arguments, bool search(const Links *, uint32_t *, uint32_t *))
{
    Py_buffer buffers[BUFFER_COUNT];
    if (!PyArg_ParseTuple(arguments, "y*y*w*w*w*w*", &buffers[FIRST_EDGES], &buffers[TARGETS],
                          &buffers[USABLE], &buffers[STAGES], &buffers[FIRST_RESULT],
                          &buffers[SECOND_RESULT]))
        return NULL;
    Links links = {(uint32_t)(buffers[FIRST_EDGES].len / 4 - 1), buffers[FIRST_EDGES].buf,
                   buffers[TARGETS].buf, buffers[USABLE].buf, buffers[STAGES].buf};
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

static PyObject *find_outermost(PyObject *module, PyObject *arguments)
{
    Py_buffer members, ends, sizes_before, marks, sizes;
    if (!PyArg_ParseTuple(arguments, "y*y*y*w*w*", &members, &ends, &sizes_before, &marks, &sizes))
        return NULL;
    size_t count = (size_t)members.len / 4, node_count = (size_t)ends.len / 4;
    bool fits = (size_t)sizes_before.len == (node_count + 1) * 8 && (size_t)marks.len == count &&
                (size_t)sizes.len == count * 8;
    const uint32_t *positions = members.buf, *last = ends.buf;
    const uint64_t *before = sizes_before.buf;
    for (size_t index = 0, end = 0; fits && index < count; index++) {
        uint32_t position = positions[index];
        if (position < end ||
            !(fits = position < node_count && (end = last[position]) <= node_count))
            continue;
        ((uint8_t *)marks.buf)[index] = 1;
        ((uint64_t *)sizes.buf)[index] = before[end] - before[position];
    }
    Py_buffer *buffers[] = {&members, &ends, &sizes_before, &marks, &sizes};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(buffers); index++)
        PyBuffer_Release(buffers[index]);
    return fits ? Py_NewRef(Py_None)
                : PyErr_Format(PyExc_ValueError, "the arrays do not describe one tree");
}

/* Checks as it goes, since it may be called often to visit only a few nodes. */
static PyObject *spread(const Py_buffer *buffers)
{
    const uint32_t *first_edges = buffers[FIRST_EDGES].buf, *targets = buffers[TARGETS].buf,
                   *starts = buffers[FIRST_RESULT].buf;
    const uint8_t *usable = buffers[USABLE].buf;
    uint8_t *marks = buffers[STAGES].buf;
    uint32_t *queue = buffers[SECOND_RESULT].buf;
    size_t node_count = (size_t)buffers[STAGES].len, edge_count = (size_t)buffers[USABLE].len,
           count = 0;
    if ((size_t)buffers[FIRST_EDGES].len != (node_count + 1) * 4 ||
        (size_t)buffers[TARGETS].len != edge_count * 4 ||
        (size_t)buffers[SECOND_RESULT].len != node_count * 4)
        return PyErr_Format(PyExc_ValueError, "the arrays do not describe one graph");
    for (Py_ssize_t index = 0; index < buffers[FIRST_RESULT].len / 4; index++)
        if (starts[index] < node_count && !marks[starts[index]])
            marks[queue[count++] = starts[index]] = 1;
    for (size_t next = 0; next < count; next++) {
        size_t end = Py_MIN(first_edges[queue[next] + 1], edge_count);
        for (size_t edge = first_edges[queue[next]]; edge < end; edge++)
            if (usable[edge] && targets[edge] < node_count && !marks[targets[edge]])
                marks[queue[count++] = targets[edge]] = 1;
    }
    return PyLong_FromSize_t(count);
}

static PyObject *mark_reached(PyObject *module, PyObject *arguments)
{
    Py_buffer buffers[BUFFER_COUNT];
    if (!PyArg_ParseTuple(arguments, "y*y*y*w*y*w*", &buffers[FIRST_EDGES], &buffers[TARGETS],
                          &buffers[USABLE], &buffers[STAGES], &buffers[FIRST_RESULT],
                          &buffers[SECOND_RESULT]))
        return NULL;
    PyObject *count = spread(buffers);
    for (int index = 0; index < BUFFER_COUNT; index++)
        PyBuffer_Release(&buffers[index]);
    return count;
}

static PyMethodDef functions[] = {
    {"breadth_first", search_breadth_first, METH_VARARGS, NULL},
    {"dominator_tree", search_dominators, METH_VARARGS, NULL},
    {"mark_reached", mark_reached, METH_VARARGS, NULL},
    {"mark_outermost", find_outermost, METH_VARARGS, NULL},
    {0},
};

int bind_graphs(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
