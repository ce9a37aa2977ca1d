/* Loops over the lists of a profile. core.pyi describes them. The lists belong to the caller
 * alone, and hold only numbers, so nothing changes them during a loop. */
#define PY_SSIZE_T_CLEAN
#include "bindings/bindings.h"

#include <stdbool.h>

typedef struct {
    long long least, greatest;
} Bounds;

static bool widen(Bounds *bounds, PyObject *value, int depth)
{
    if (depth == 0) {
        int overflow = 0;
        if (!PyLong_CheckExact(value))
            return false;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        bounds->least = Py_MIN(bounds->least, number);
        bounds->greatest = Py_MAX(bounds->greatest, number);
        return !overflow;
    }
    if (!PyList_CheckExact(value) && !PyTuple_CheckExact(value))
        return false;
    for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(value); at++)
        if (!widen(bounds, PySequence_Fast_GET_ITEM(value, at), depth - 1))
            return false;
    return true;
}

static PyObject *bounds(PyObject *module, PyObject *arguments)
{
    PyObject *values;
    unsigned char depth;
    if (!PyArg_ParseTuple(arguments, "Ob", &values, &depth))
        return NULL;
    Bounds found = {LLONG_MAX, LLONG_MIN};
    if (!widen(&found, values, depth))
        Py_RETURN_NONE;
    return Py_BuildValue("LL", found.least, found.greatest);
}

/* -1, with an exception set, unless `number` is an index below `size`. */
static Py_ssize_t checked_index(PyObject *number, Py_ssize_t size)
{
    Py_ssize_t index = PyLong_AsSsize_t(number);
    if (index >= 0 && index < size)
        return index;
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_IndexError, "list index out of range");
    return -1;
}

static PyObject *renumber(PyObject *stack, PyObject *numbers)
{
    if (!PyTuple_Check(stack))
        return PyErr_Format(PyExc_TypeError, "a stack should be a tuple");
    PyObject *result = PyTuple_New(PyTuple_GET_SIZE(stack));
    for (Py_ssize_t at = 0; result && at < PyTuple_GET_SIZE(stack); at++) {
        Py_ssize_t index = checked_index(PyTuple_GET_ITEM(stack, at), PyList_GET_SIZE(numbers));
        if (index < 0)
            Py_CLEAR(result);
        else
            PyTuple_SET_ITEM(result, at, Py_NewRef(PyList_GET_ITEM(numbers, index)));
    }
    return result;
}

static PyObject *map_stacks(binaryfunc convert, PyObject *arguments, PyTypeObject *table_type)
{
    PyObject *stacks, *table;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &stacks, table_type, &table))
        return NULL;
    PyObject *result = PyList_New(PyList_GET_SIZE(stacks));
    for (Py_ssize_t at = 0; result && at < PyList_GET_SIZE(stacks); at++) {
        PyObject *item = convert(PyList_GET_ITEM(stacks, at), table);
        if (item == NULL)
            Py_CLEAR(result);
        else
            PyList_SET_ITEM(result, at, item);
    }
    return result;
}

static PyObject *renumbered(PyObject *module, PyObject *arguments)
{
    return map_stacks(renumber, arguments, &PyList_Type);
}

static PyObject *find_last_marked(PyObject *stack, PyObject *marks)
{
    if (!PyTuple_Check(stack) || PyTuple_GET_SIZE(stack) == 0)
        return PyErr_Format(PyExc_TypeError, "a stack should be a tuple of frames");
    Py_ssize_t last = PyTuple_GET_SIZE(stack) - 1;
    for (Py_ssize_t at = last; at >= 0; at--) {
        Py_ssize_t index = checked_index(PyTuple_GET_ITEM(stack, at), PyBytes_GET_SIZE(marks));
        if (index < 0)
            return NULL;
        if (PyBytes_AS_STRING(marks)[index])
            return Py_NewRef(PyTuple_GET_ITEM(stack, at));
    }
    return Py_NewRef(PyTuple_GET_ITEM(stack, last));
}

static PyObject *last_marked(PyObject *module, PyObject *arguments)
{
    return map_stacks(find_last_marked, arguments, &PyBytes_Type);
}

static PyObject *path_to(PyObject *module, PyObject *arguments)
{
    PyObject *node, *parents, *frames;
    PyTypeObject *list = &PyList_Type;
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(arguments, "OO!O!n", &node, list, &parents, list, &frames, &limit))
        return NULL;
    Py_ssize_t size = Py_MIN(PyList_GET_SIZE(parents), PyList_GET_SIZE(frames)), depth = 0;
    Py_ssize_t leaf = checked_index(node, size), at = leaf;
    for (; at > 0 && depth < limit; depth++)
        at = checked_index(PyList_GET_ITEM(parents, at), size);
    PyObject *path = at < 0 ? NULL : PyTuple_New(depth);
    for (at = leaf; path && depth > 0; at = PyLong_AsSsize_t(PyList_GET_ITEM(parents, at))) {
        depth--;
        PyTuple_SET_ITEM(path, depth, Py_NewRef(PyList_GET_ITEM(frames, at)));
    }
    return path;
}

static PyObject *add_at(PyObject *module, PyObject *arguments)
{
    PyObject *totals, *indexes, *amounts;
    PyTypeObject *list = &PyList_Type;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", list, &totals, list, &indexes, list, &amounts))
        return NULL;
    if (PyList_GET_SIZE(indexes) != PyList_GET_SIZE(amounts))
        return PyErr_Format(PyExc_ValueError, "the lists differ in length");
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(indexes); at++) {
        PyObject *amount = PyList_GET_ITEM(amounts, at);
        if (PyObject_Not(amount))
            continue;
        Py_ssize_t index = checked_index(PyList_GET_ITEM(indexes, at), PyList_GET_SIZE(totals));
        PyObject *sum = index < 0 ? NULL : PyNumber_Add(PyList_GET_ITEM(totals, index), amount);
        if (sum == NULL || PyList_SetItem(totals, index, sum) < 0)
            return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *add_rows(PyObject *module, PyObject *arguments)
{
    PyObject *rows;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "O!n", &PyList_Type, &rows, &length))
        return NULL;
    double *sums = PyMem_Calloc((size_t)length, sizeof *sums);
    if (sums == NULL)
        return PyErr_NoMemory();
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(rows) && !PyErr_Occurred(); index++) {
        PyObject *row = PyList_GET_ITEM(rows, index);
        if (!PyList_Check(row) || PyList_GET_SIZE(row) != length)
            PyErr_SetString(PyExc_ValueError, "the rows differ in length");
        else
            for (Py_ssize_t at = 0; at < length; at++)
                sums[at] += PyLong_AsDouble(PyList_GET_ITEM(row, at));
    }
    PyObject *result = PyErr_Occurred() ? NULL : PyList_New(length);
    for (Py_ssize_t at = 0; result && at < length; at++) {
        PyObject *sum = PyLong_FromDouble(sums[at]);
        if (sum == NULL)
            Py_CLEAR(result);
        else
            PyList_SET_ITEM(result, at, sum);
    }
    PyMem_Free(sums);
    return result;
}

/* `text` is at the bracket. Sets it past the closing one, or to NULL for any other syntax. */
static PyObject *parse_stack(const char **text, PyObject *numbers)
{
    const char *at = *text;
    Py_ssize_t depth = 1;
    for (const char *end = at + 1; *end == ',' || Py_ISDIGIT(*end); end++)
        depth += *end == ',';
    PyObject *stack = PyTuple_New(depth);
    for (Py_ssize_t index = 0; stack && index < depth; index++) {
        const char *first = ++at;
        Py_ssize_t number = 0;
        for (; Py_ISDIGIT(*at) && at - first < 9; at++)
            number = number * 10 + (*at - '0');
        if (at == first || (*first == '0' && at - first > 1) ||
            *at != (index + 1 < depth ? ',' : ']') || number >= PyList_GET_SIZE(numbers)) {
            *text = NULL;
            return stack;
        }
        PyTuple_SET_ITEM(stack, index, Py_NewRef(PyList_GET_ITEM(numbers, number)));
    }
    *text = at + 1;
    return stack;
}

/* The zero that ends every bytes object stops each loop. */
static PyObject *parse_stacks(PyObject *module, PyObject *arguments)
{
    PyObject *bytes, *numbers;
    Py_ssize_t start;
    if (!PyArg_ParseTuple(arguments, "SnO!", &bytes, &start, &PyList_Type, &numbers))
        return NULL;
    if (start < 0 || start >= PyBytes_GET_SIZE(bytes))
        Py_RETURN_NONE;
    const char *first = PyBytes_AS_STRING(bytes), *text = first + start;
    PyObject *stacks = PyList_New(0);
    for (char before = '['; stacks && text && *text == before && text[1] == '['; before = ',') {
        text++;
        PyObject *stack = parse_stack(&text, numbers);
        if (stack == NULL || (text && PyList_Append(stacks, stack) < 0))
            Py_CLEAR(stacks);
        Py_XDECREF(stack);
    }
    if (stacks && text && *text == ']')
        return Py_BuildValue("Nn", stacks, (Py_ssize_t)(text - first));
    Py_XDECREF(stacks);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

int bind_lists(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"bounds", bounds, METH_VARARGS, NULL},
        {"renumbered", renumbered, METH_VARARGS, NULL},
        {"last_marked", last_marked, METH_VARARGS, NULL},
        {"path_to", path_to, METH_VARARGS, NULL},
        {"add_rows", add_rows, METH_VARARGS, NULL},
        {"parse_stacks", parse_stacks, METH_VARARGS, NULL},
        {"add_at", add_at, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
