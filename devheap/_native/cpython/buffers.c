#include "cpython/object_layouts.h"

#include "cpython/buffers.h"
#include "cpython/objects.h"

/* No header has these layouts. They are the leading fields, and a test measures both. */
typedef struct {
    PyObject_HEAD
    Py_UCS4 *characters;
    Py_ssize_t position, length;
    size_t capacity;
    int state;
#if SINCE(14)
    _PyUnicodeWriter *appended;
#elif SINCE(12)
    _PyUnicodeWriter appended[1];
#endif
} TextStream;

typedef struct {
    PyObject_HEAD
    char *data;
    int owns_data;
    PyObject *base;
    Py_ssize_t size;
} ForeignData;

enum { ONLY_APPENDED_TO = 2 };

static Buffer text_buffer(TextStream *stream)
{
#if SINCE(12) /* 3.11 appends to lists, which the collector tracks. */
    _PyUnicodeWriter *writer = stream->state == ONLY_APPENDED_TO ? stream->appended : NULL;
    if (writer && writer->buffer)
        return (Buffer){writer->buffer, (size_t)(writer->size * writer->kind)};
#endif
    return (Buffer){stream->characters, stream->capacity * sizeof(Py_UCS4)};
}

Buffer unreported_buffer(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    if (type->tp_basicsize <= (Py_ssize_t)sizeof(ForeignData))
        return (Buffer){0};
    if (type->tp_iternext && base_named(type, "_io.StringIO"))
        return text_buffer((TextStream *)object);
    if (type->tp_as_buffer && base_named(type, "_ctypes._CData")) {
        ForeignData *foreign = (ForeignData *)object;
        bool is_inside = (uintptr_t)foreign->data - (uintptr_t)object < (size_t)type->tp_basicsize;
        if (foreign->owns_data && !is_inside)
            return (Buffer){foreign->data, (size_t)foreign->size};
    }
    return (Buffer){0};
}
