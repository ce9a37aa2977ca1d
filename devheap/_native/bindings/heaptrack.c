/* Replays the `+`, `-`, `a` and `t` records, which are nearly all of a heaptrack log.
 * devheap/formats/heaptrack.py describes the format, and owns the tables. */
#define PY_SSIZE_T_CLEAN
#include "bindings/bindings.h"

#include <stdbool.h>

/* `at_peak` is right only if `stamp` is the latest; otherwise `live` has not changed since. */
typedef struct {
    uint64_t size, trace, live, allocated, at_peak, stamp;
} AllocationKind;

typedef struct {
    uint64_t live, peak, stamp, events;
} ReplayTotals;

typedef struct {
    uint64_t address, parent;
} TraceLink;

static const char *skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

/* Past the number, or NULL if there is none. The zero that ends a bytes object stops each loop. */
static const char *read_number(const char *text, uint64_t *number)
{
    if (text == NULL || *text != ' ')
        return NULL;
    const char *first = text = skip_blanks(text);
    for (*number = 0; Py_ISXDIGIT(*text); text++)
        *number = *number << 4 | (uint64_t)(*text <= '9' ? *text - '0' : (*text | 32) - 'a' + 10);
    return text > first && text - first <= 16 ? text : NULL;
}

/* The start of the next line, or NULL if this one has more in it. */
static const char *next_line(const char *text)
{
    if (text == NULL)
        return NULL;
    text = skip_blanks(text);
    if (*text == '\r')
        return text + 1 + (text[1] == '\n');
    return *text == '\n' ? text + 1 : NULL;
}

static bool append(PyObject *table, const void *item, size_t size)
{
    Py_ssize_t end = PyByteArray_GET_SIZE(table);
    if (PyByteArray_Resize(table, end + (Py_ssize_t)size) < 0)
        return false;
    memcpy(PyByteArray_AS_STRING(table) + end, item, size);
    return true;
}

static void replay_event(ReplayTotals *totals, AllocationKind *kind, bool is_allocation)
{
    if (kind->stamp != totals->stamp) {
        kind->stamp = totals->stamp;
        kind->at_peak = kind->live;
    }
    kind->allocated += is_allocation;
    kind->live += is_allocation ? 1 : UINT64_MAX;
    totals->live += is_allocation ? kind->size : 0 - kind->size;
    totals->events++;
    if (totals->live > totals->peak && totals->live <= INT64_MAX) {
        totals->peak = totals->live;
        totals->stamp++;
    }
}

static PyObject *replay_heaptrack(PyObject *module, PyObject *arguments)
{
    PyObject *bytes, *kinds, *traces, *state;
    Py_ssize_t start, addresses, lines = 0;
    if (!PyArg_ParseTuple(arguments, "SnnYYY", &bytes, &start, &addresses, &kinds, &traces, &state))
        return NULL;
    if (start < 0 || start > PyBytes_GET_SIZE(bytes) ||
        PyByteArray_GET_SIZE(state) != sizeof(ReplayTotals))
        return PyErr_Format(PyExc_ValueError, "the offset or the totals do not fit");
    ReplayTotals *totals = (ReplayTotals *)PyByteArray_AS_STRING(state);
    const char *line = PyBytes_AS_STRING(bytes) + start, *next;
    for (; *line; line = next, lines++) {
        bool is_event = *line == '+' || *line == '-';
        uint64_t first = 0, second = 0;
        next = read_number(line + 1, &first);
        if (!(next = next_line(is_event ? next : read_number(next, &second))))
            break;
        bool names_a_trace = second < (size_t)PyByteArray_GET_SIZE(traces) / sizeof(TraceLink);
        if (is_event && first < (size_t)PyByteArray_GET_SIZE(kinds) / sizeof(AllocationKind)) {
            AllocationKind *all = (AllocationKind *)PyByteArray_AS_STRING(kinds);
            replay_event(totals, &all[first], *line == '+');
        } else if (*line == 'a' && names_a_trace) {
            AllocationKind kind = {.size = first, .trace = second};
            if (!append(kinds, &kind, sizeof kind))
                return NULL;
        } else if (*line == 't' && names_a_trace && first < (size_t)addresses) {
            if (!append(traces, &(TraceLink){first, second}, sizeof(TraceLink)))
                return NULL;
        } else
            break;
    }
    return Py_BuildValue("nn", (Py_ssize_t)(line - PyBytes_AS_STRING(bytes)), lines);
}

static PyObject *heaptrack_stack(PyObject *module, PyObject *arguments)
{
    PyObject *traces, *paths;
    Py_ssize_t leaf, limit;
    if (!PyArg_ParseTuple(arguments, "nYO!n", &leaf, &traces, &PyList_Type, &paths, &limit))
        return NULL;
    const TraceLink *links = (TraceLink *)PyByteArray_AS_STRING(traces);
    size_t count = (size_t)PyByteArray_GET_SIZE(traces) / sizeof *links;
    Py_ssize_t depth = 0;
    for (size_t at = (size_t)leaf; at && depth < limit; at = links[at].parent) {
        if (at >= count || links[at].parent >= at ||
            links[at].address >= (size_t)PyList_GET_SIZE(paths) ||
            !PyTuple_Check(PyList_GET_ITEM(paths, links[at].address)))
            return PyErr_Format(PyExc_ValueError, "the traces do not fit the addresses");
        depth += PyTuple_GET_SIZE(PyList_GET_ITEM(paths, links[at].address));
    }
    PyObject *stack = PyTuple_New(depth);
    for (size_t at = (size_t)leaf; stack && depth > 0; at = links[at].parent) {
        PyObject *frames = PyList_GET_ITEM(paths, links[at].address);
        for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(frames); index++) {
            depth--;
            PyTuple_SET_ITEM(stack, depth, Py_NewRef(PyTuple_GET_ITEM(frames, index)));
        }
    }
    return stack;
}

int bind_heaptrack(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"replay_heaptrack", replay_heaptrack, METH_VARARGS, NULL},
        {"heaptrack_stack", heaptrack_stack, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
