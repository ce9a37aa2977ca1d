/* The loops of devheap/columns.py, which describes them. */
#define PY_SSIZE_T_CLEAN
#include "bindings/bindings.h"

#include <stdbool.h>

typedef Py_buffer Column;
typedef PyObject *Loop(Column *columns, unsigned long long number);

enum { MOST_COLUMNS = 4 };

static inline size_t length(const Column *column)
{
    return (size_t)column->shape[0];
}

static inline uint64_t get(const Column *column, size_t index)
{
    const char *item = (char *)column->buf + (Py_ssize_t)index * column->strides[0];
    return column->itemsize == 4   ? *(uint32_t *)item
           : column->itemsize == 8 ? *(uint64_t *)item
                                   : *(uint8_t *)item;
}

static inline void set(const Column *column, size_t index, uint64_t value)
{
    char *item = (char *)column->buf + (Py_ssize_t)index * column->strides[0];
    if (column->itemsize == 4)
        *(uint32_t *)item = (uint32_t)value;
    else if (column->itemsize == 8)
        *(uint64_t *)item = value;
    else
        *(uint8_t *)item = (uint8_t)value;
}

static PyObject *mismatch(void)
{
    return PyErr_Format(PyExc_ValueError, "the columns do not fit each other");
}

/* `kinds` has a letter for each argument: a column to read or to write, or a number. */
static PyObject *run(Loop loop, PyObject *arguments, const char *kinds)
{
    if (PyTuple_GET_SIZE(arguments) != (Py_ssize_t)strlen(kinds))
        return mismatch();
    Column columns[MOST_COLUMNS];
    int count = 0;
    unsigned long long number = 0;
    for (int index = 0; kinds[index] && !PyErr_Occurred(); index++) {
        PyObject *argument = PyTuple_GET_ITEM(arguments, index);
        int flags = kinds[index] == 'w' ? PyBUF_RECORDS : PyBUF_RECORDS_RO;
        if (kinds[index] == 'n')
            number = PyLong_AsUnsignedLongLong(argument);
        else if (PyObject_GetBuffer(argument, &columns[count], flags) == 0) {
            const Column *column = &columns[count++];
            if (column->ndim != 1 || !strchr("BIQ", column->format[0]))
                mismatch();
        }
    }
    PyObject *result = PyErr_Occurred() ? NULL : loop(columns, number);
    while (count)
        PyBuffer_Release(&columns[--count]);
    return result;
}

#define LOOP(name, kinds)                                                                          \
    static Loop name##_loop;                                                                       \
    static PyObject *name(PyObject *module, PyObject *arguments)                                   \
    {                                                                                              \
        return run(name##_loop, arguments, kinds);                                                 \
    }                                                                                              \
    static PyObject *name##_loop(Column *columns, unsigned long long number)

/* It stops at the largest 64-bit number. */
LOOP(add_up_column, "r")
{
    uint64_t total = 0;
    for (size_t index = 0; index < length(columns); index++)
        if (__builtin_add_overflow(total, get(columns, index), &total))
            total = UINT64_MAX;
    return PyLong_FromUnsignedLongLong(total);
}

LOOP(largest_in_column, "r")
{
    uint64_t largest = 0;
    for (size_t index = 0; index < length(columns); index++)
        largest = Py_MAX(largest, get(columns, index));
    return PyLong_FromUnsignedLongLong(largest);
}

LOOP(accumulate_column, "rw")
{
    const Column values = columns[0], totals = columns[1];
    if (length(&totals) != length(&values) + 1)
        return mismatch();
    uint64_t total = 0;
    for (size_t index = 0; index < length(&values); index++)
        set(&totals, index + 1, total += get(&values, index));
    Py_RETURN_NONE;
}

LOOP(gather_column, "rrw")
{
    const Column values = columns[0], indexes = columns[1], result = columns[2];
    for (size_t index = 0; index < length(&indexes); index++) {
        uint64_t from = get(&indexes, index);
        if (from >= length(&values) || index >= length(&result))
            return mismatch();
        set(&result, index, get(&values, from));
    }
    Py_RETURN_NONE;
}

LOOP(scatter_column, "rrw")
{
    const Column values = columns[0], indexes = columns[1], result = columns[2];
    for (size_t index = 0; index < length(&indexes); index++) {
        uint64_t to = get(&indexes, index);
        if (to >= length(&result) || index >= length(&values))
            return mismatch();
        set(&result, to, get(&values, index));
    }
    Py_RETURN_NONE;
}

/* Counts them, and lists as many as there is room for. Most columns are marks of a byte each, and
 * mostly 0. */
static size_t find_nonzero(const Column column, uint32_t *indexes, size_t room)
{
    size_t count = 0, end = length(&column);
    bool is_packed = column.strides[0] == 1;
    for (size_t start = 0; start < end; start += 8) {
        if (is_packed && start + 8 <= end && !memcmp((char *)column.buf + start, &(uint64_t){0}, 8))
            continue;
        for (size_t index = start; index < Py_MIN(start + 8, end); index++) {
            if (count < room)
                indexes[count] = (uint32_t)index;
            count += get(&column, index) != 0;
        }
    }
    return count;
}

LOOP(nonzero_in_column, "r")
{
    size_t count = find_nonzero(columns[0], NULL, 0);
    PyObject *result = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(uint32_t)));
    if (result != NULL)
        find_nonzero(columns[0], (uint32_t *)PyBytes_AS_STRING(result), count);
    return result;
}

LOOP(divide_column, "rnw")
{
    const Column values = columns[0], result = columns[1];
    if (length(&values) != length(&result) || number == 0 || number > UINT32_MAX)
        return mismatch();
    /* For a multiple that fits in 32 bits, this gives the quotient several times as fast. */
    uint64_t inverse = UINT32_MAX / number + 1;
    for (size_t index = 0; index < length(&values); index++) {
        uint64_t value = get(&values, index);
        uint64_t quotient = value <= UINT32_MAX ? value * inverse >> 32 : value / number;
        if (quotient * number != value)
            Py_RETURN_FALSE;
        set(&result, index, quotient);
    }
    Py_RETURN_TRUE;
}

/* A counting sort. `ends` starts zeroed, and holds each key's count, then its start, then its
 * end. */
LOOP(group_column, "rrww")
{
    const Column values = columns[0], keys = columns[1], ordered = columns[2], ends = columns[3];
    size_t count = length(&values);
    if (length(&keys) != count || length(&ordered) != count)
        return mismatch();
    for (size_t index = 0; index < count; index++) {
        uint64_t key = get(&keys, index);
        if (key >= length(&ends))
            return mismatch();
        set(&ends, key, get(&ends, key) + 1);
    }
    uint64_t start = 0;
    for (size_t key = 0; key < length(&ends); key++) {
        uint64_t members = get(&ends, key);
        set(&ends, key, start);
        start += members;
    }
    if (start != count)
        return mismatch();
    for (size_t index = 0; index < count; index++) {
        uint64_t key = get(&keys, index), place = get(&ends, key);
        set(&ordered, place, get(&values, index));
        set(&ends, key, place + 1);
    }
    Py_RETURN_NONE;
}

static const char *skip_space(const char *text)
{
    while (*text == '\n' || *text == ' ' || *text == '\r' || *text == '\t')
        text++;
    return text;
}

/* The zero that ends every bytes object stops each loop. */
static PyObject *parse_column(PyObject *module, PyObject *bytes)
{
    if (!PyBytes_Check(bytes))
        return PyErr_Format(PyExc_TypeError, "expected bytes");
    const char *text = PyBytes_AS_STRING(bytes), *end = text + PyBytes_GET_SIZE(bytes);
    uint32_t *numbers = PyMem_New(uint32_t, (size_t)(end - text) / 2 + 1);
    if (numbers == NULL)
        return PyErr_NoMemory();
    size_t count = 0;
    bool is_plain;
    do {
        const char *first = text = (uint8_t)*text > ' ' ? text : skip_space(text);
        uint64_t value = 0;
        for (uint8_t digit; (digit = (uint8_t)(*text - '0')) < 10; text++)
            value = value * 10 + digit;
        size_t digits = (size_t)(text - first);
        is_plain = digits == 1 || (digits - 1 < 10 && *first != '0' && value <= UINT32_MAX);
        numbers[count++] = (uint32_t)value;
        text = *text == ',' ? text : skip_space(text);
    } while (is_plain && *text++ == ',');
    PyObject *result =
        is_plain && text == end + 1
            ? PyBytes_FromStringAndSize((char *)numbers, (Py_ssize_t)(count * sizeof *numbers))
            : Py_NewRef(Py_None);
    PyMem_Free(numbers);
    return result;
}

/* Past the closing quote, or NULL unless this is a JSON string in ASCII. */
static const char *skip_string(const char *text)
{
    if (*text++ != '"')
        return NULL;
    for (; *text != '"'; text++) {
        if ((uint8_t)*text < ' ' || (uint8_t)*text > 127)
            return NULL;
        if (*text != '\\')
            continue;
        if (*++text == '\0' || strchr("\"\\/bfnrtu", *text) == NULL)
            return NULL;
        for (int digit = 1; *text == 'u' && digit <= 4; digit++)
            if (!Py_ISXDIGIT(text[digit]))
                return NULL;
    }
    return text + 1;
}

/* A bytearray ends with a zero too. */
static PyObject *find_strings(PyObject *module, PyObject *arguments)
{
    PyObject *bytes;
    Py_ssize_t start;
    if (!PyArg_ParseTuple(arguments, "Yn", &bytes, &start))
        return NULL;
    size_t size = (size_t)PyByteArray_GET_SIZE(bytes), count = 0;
    if ((size_t)start > size || size > UINT32_MAX)
        Py_RETURN_NONE;
    uint32_t *starts = PyMem_New(uint32_t, (size - (size_t)start) / 3 + 2);
    if (starts == NULL)
        return PyErr_NoMemory();
    const char *first = PyByteArray_AS_STRING(bytes), *text = first + start - 1;
    do {
        text = skip_space(text + 1);
        starts[count++] = (uint32_t)(text - first);
    } while ((text = skip_string(text)) && *(text = skip_space(text)) == ',');
    bool is_plain = text != NULL && *text == ']';
    if (is_plain)
        starts[count++] = (uint32_t)(text - first);
    PyObject *result =
        is_plain ? PyBytes_FromStringAndSize((char *)starts, (Py_ssize_t)(count * sizeof *starts))
                 : Py_NewRef(Py_None);
    PyMem_Free(starts);
    return result;
}

int bind_columns(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"parse_column", parse_column, METH_O, NULL},
        {"find_strings", find_strings, METH_VARARGS, NULL},
        {"add_up_column", add_up_column, METH_VARARGS, NULL},
        {"largest_in_column", largest_in_column, METH_VARARGS, NULL},
        {"accumulate_column", accumulate_column, METH_VARARGS, NULL},
        {"gather_column", gather_column, METH_VARARGS, NULL},
        {"scatter_column", scatter_column, METH_VARARGS, NULL},
        {"nonzero_in_column", nonzero_in_column, METH_VARARGS, NULL},
        {"divide_column", divide_column, METH_VARARGS, NULL},
        {"group_column", group_column, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
