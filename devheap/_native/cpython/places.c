#include "cpython/internals.h"

#include "cpython/places.h"

/* Reads `co_linetable`, whose format CPython describes in InternalDocs/code_objects.md. Its own
 * readers consult the tables of sys.monitoring, which another thread may be rebuilding. */
typedef struct {
    int line, column, end_line, end_column; /* Columns are -1 where unknown. */
} Span;

typedef struct {
    const uint8_t *next, *end;
    int end_index; /* `span` holds for the instructions before this one. */
    Span span;
} SpanReader;

static SpanReader read_spans(const PyCodeObject *code)
{
    const uint8_t *table = (const uint8_t *)PyBytes_AS_STRING(code->co_linetable);
    int line = code->co_firstlineno;
    return (SpanReader){
        table, table + PyBytes_GET_SIZE(code->co_linetable), 0, {line, -1, line, -1}};
}

static int next_byte(SpanReader *reader)
{
    return reader->next < reader->end ? *reader->next++ : 0;
}

static int next_number(SpanReader *reader)
{
    int number = 0, byte = 64;
    for (int shift = 0; byte & 64 && shift < 30; shift += 6) {
        byte = next_byte(reader);
        number |= (byte & 63) << shift;
    }
    return number;
}

static int next_signed_number(SpanReader *reader)
{
    int number = next_number(reader);
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* An instruction with no line of its own keeps the line before it. */
static Span span_at(SpanReader *reader, int index)
{
    Span *span = &reader->span;
    while (reader->end_index <= index && reader->next < reader->end) {
        int head = next_byte(reader), form = head >> 3 & 15, extra_lines = 0;
        reader->end_index += (head & 7) + 1;
        span->column = span->end_column = -1;
        if (form == PY_CODE_LOCATION_INFO_LONG) {
            span->line += next_signed_number(reader);
            extra_lines = next_number(reader);
            span->column = next_number(reader) - 1;
            span->end_column = next_number(reader) - 1;
        } else if (form == PY_CODE_LOCATION_INFO_NO_COLUMNS) {
            span->line += next_signed_number(reader);
        } else if (form < PY_CODE_LOCATION_INFO_ONE_LINE0) {
            int columns = next_byte(reader);
            span->column = form << 3 | columns >> 4;
            span->end_column = span->column + (columns & 15);
        } else if (form != PY_CODE_LOCATION_INFO_NONE) {
            span->line += form - PY_CODE_LOCATION_INFO_ONE_LINE0;
            span->column = next_byte(reader);
            span->end_column = next_byte(reader);
        }
        span->end_line = span->line + extra_lines;
    }
    return *span;
}

#if PY_VERSION_HEX >= 0x030C0000
static bool contains(Span outer, Span inner)
{
    return outer.column >= 0 && inner.column >= 0 &&
           (outer.line < inner.line ||
            (outer.line == inner.line && outer.column <= inner.column)) &&
           (inner.end_line < outer.end_line ||
            (inner.end_line == outer.end_line && inner.end_column <= outer.end_column));
}

/* An inlined comprehension opens by putting its variables aside, and then swaps an empty
 * container under its iterator. None of these instructions is ever specialised. */
static const char *comprehension_built_at(const _Py_CODEUNIT *unit)
{
    int before = unit[-2].op.code;
    if (unit[0].op.arg != 0 || unit[-1].op.code != SWAP || unit[1].op.code != SWAP ||
        (before != LOAD_FAST_AND_CLEAR && before != MAKE_CELL && before != INSTRUMENTED_LINE))
        return NULL;
    return unit->op.code == BUILD_LIST  ? "<listcomp>"
           : unit->op.code == BUILD_SET ? "<setcomp>"
           : unit->op.code == BUILD_MAP ? "<dictcomp>"
                                        : NULL;
}

/* The outermost iterable lies in a comprehension's span, but runs before it opens. */
static void add_comprehensions(const PyCodeObject *code, int index, Span target, Place *place)
{
    const _Py_CODEUNIT *units = (const _Py_CODEUNIT *)code->co_code_adaptive;
    SpanReader reader = read_spans(code);
    Span innermost = {0};
    for (int at = 2; at <= index && at + 1 < Py_SIZE(code); at++) {
        const char *kind = comprehension_built_at(&units[at]);
        if (kind == NULL)
            continue;
        Span span = span_at(&reader, at);
        /* The compiler copies `finally` blocks and loop tests, so a span can open twice. */
        bool is_copy = place->level_count > 1 && contains(span, innermost);
        if (!contains(span, target) || is_copy || place->level_count == MOST_LEVELS)
            continue;
        int level = place->level_count++;
        place->levels[level - 1].line = place->levels[level].first_line = span.line;
        place->levels[level].line = target.line;
        place->levels[level].kind = kind;
        innermost = span;
    }
}
#endif

void place_find(const void *code_object, int index, Place *place)
{
    const PyCodeObject *code = code_object;
    SpanReader reader = read_spans(code);
    Span target = span_at(&reader, index);
    place->level_count = 1;
    place->levels[0].first_line = code->co_firstlineno;
    place->levels[0].line = target.line > 0 ? target.line : code->co_firstlineno;
    place->levels[0].kind = NULL;
#if PY_VERSION_HEX >= 0x030C0000
    add_comprehensions(code, index, target, place);
#endif
}

/* PyUnicode_AsUTF8 would allocate, and fail on a file name that is not UTF-8. */
static size_t encode(PyObject *text, char *out, size_t capacity)
{
    static const uint8_t lead[] = {0, 0xC0, 0xE0, 0xF0};
    size_t size = 0;
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text) && size + 4 <= capacity; i++) {
        Py_UCS4 letter = PyUnicode_READ_CHAR(text, i);
        int trailing = (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);
        out[size++] = (char)(lead[trailing] | letter >> 6 * trailing);
        while (trailing-- > 0)
            out[size++] = (char)(0x80 | (letter >> 6 * trailing & 0x3F));
    }
    return size;
}

static size_t append(char *name, size_t size, const char *more)
{
    memcpy(name + size, more, strlen(more));
    return size + strlen(more);
}

size_t place_name(const void *code_object, const Place *place, int level, char name[LONGEST_NAME])
{
    const PyCodeObject *code = code_object;
    size_t size = encode(code->co_qualname, name, LONGEST_NAME - (MOST_LEVELS + 1) * 12);
    if (level == 0)
        return size;
    if (PyUnicode_CompareWithASCIIString(code->co_name, "<module>") == 0)
        size = 0;
    else if (code->co_flags & CO_OPTIMIZED &&
             PyUnicode_CompareWithASCIIString(code->co_name, "<genexpr>") != 0)
        size = append(name, size, ".<locals>");
    for (int i = 1; i <= level; i++)
        size = append(name, size ? append(name, size, ".") : 0, place->levels[i].kind);
    return size;
}

size_t place_file(const void *code, char file[LONGEST_FILE])
{
    return encode(((const PyCodeObject *)code)->co_filename, file, LONGEST_FILE);
}

static PyObject *own_folder;

void place_set_own_folder(void *folder)
{
    own_folder = Py_NewRef((PyObject *)folder);
}

static bool is_in_own_folder(const PyCodeObject *code)
{
    if (own_folder == NULL ||
        PyUnicode_GET_LENGTH(code->co_filename) < PyUnicode_GET_LENGTH(own_folder))
        return false;
    /* Backwards, because paths differ most at their ends. */
    for (Py_ssize_t i = PyUnicode_GET_LENGTH(own_folder); i-- > 0;) {
        if (PyUnicode_READ_CHAR(code->co_filename, i) != PyUnicode_READ_CHAR(own_folder, i))
            return false;
    }
    return true;
}

bool place_is_labelling(const void *code_object)
{
    const PyCodeObject *code = code_object;
    if (!is_in_own_folder(code))
        return false;
    Py_ssize_t at = PyUnicode_GET_LENGTH(own_folder), end = PyUnicode_GET_LENGTH(code->co_filename);
    for (const char *letter = "labels"; *letter; letter++, at++) {
        if (at == end || PyUnicode_READ_CHAR(code->co_filename, at) != (Py_UCS4)*letter)
            return false;
    }
    return true;
}

Ownership place_ownership(const void *code_object)
{
    const PyCodeObject *code = code_object;
    if (!is_in_own_folder(code) || place_is_labelling(code))
        return PROGRAM_CODE;
    bool is_entry = PyUnicode_CompareWithASCIIString(code->co_name, "run_user_code") == 0;
    return is_entry ? OWN_ENTRY_CODE : OWN_CODE;
}
