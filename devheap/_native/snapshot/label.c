#include "snapshot/label.h"

#include "cpython/objects.h"

enum { ELLIPSIS = 0x2026, REPLACEMENT = 0xFFFD, DEEPEST_KEY = 3 };

static bool is_full(const Label *label)
{
    return label->characters > label->limit;
}

static void add_character(Label *label, Py_UCS4 character)
{
    if (is_full(label))
        return;
    if (label->characters++ == label->limit)
        character = ELLIPSIS;
    else if (Py_UNICODE_IS_SURROGATE(character)) /* Strict JSON readers refuse a lone one. */
        character = REPLACEMENT;
    char *end = label->text + label->length;
    if (character >= ' ' && character < 0x7F) {
        if (character == '"' || character == '\\')
            *end++ = '\\';
        *end++ = (char)character;
    } else {
        Py_UCS4 units[] = {character, 0};
        if (character > 0xFFFF) {
            units[0] = Py_UNICODE_HIGH_SURROGATE(character);
            units[1] = Py_UNICODE_LOW_SURROGATE(character);
        }
        for (int unit = 0; unit < (units[1] ? 2 : 1); unit++) {
            *end++ = '\\';
            *end++ = 'u';
            for (int shift = 12; shift >= 0; shift -= 4)
                *end++ = "0123456789abcdef"[units[unit] >> shift & 15];
        }
    }
    label->length = (size_t)(end - label->text);
}

void label_add_bytes(Label *label, const char *utf8, size_t size)
{
    for (const uint8_t *next = (const uint8_t *)utf8, *end = next + size; next < end;) {
        Py_UCS4 character = *next++;
        if (character >= 0x80) {
            int missing = character >= 0xF0 ? 3 : character >= 0xE0 ? 2 : 1;
            character &= 0x3Fu >> missing;
            for (; missing && next < end && (*next & 0xC0) == 0x80; missing--)
                character = character << 6 | (*next++ & 0x3F);
            if (missing || character > 0x10FFFF)
                character = REPLACEMENT;
        }
        add_character(label, character);
    }
}

void label_add_utf8(Label *label, const char *text)
{
    label_add_bytes(label, text, strlen(text));
}

static void add_string(Label *label, PyObject *string, bool quoted)
{
    /* On 3.11 a string made by the legacy API has no kind, and a length of 0, until first used. */
    for (Py_ssize_t index = 0; index < PyUnicode_GET_LENGTH(string) && !is_full(label); index++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(string, index);
        if (quoted && (character == '\'' || character == '\\'))
            add_character(label, '\\');
        add_character(label, character);
    }
}

void label_add_str(Label *label, PyObject *string)
{
    if (string && PyUnicode_Check(string))
        add_string(label, string, false);
}

void label_add_integer(Label *label, long long value)
{
    char digits[24], *first = digits + sizeof digits;
    unsigned long long rest = value < 0 ? -(unsigned long long)value : (unsigned long long)value;
    *--first = '\0';
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    label_add_utf8(label, first);
}

void label_add_number(Label *label, PyObject *number)
{
    if (PyLong_CheckExact(number)) {
        int overflow;
        long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
        if (overflow)
            label_add_utf8(label, "int");
        else
            label_add_integer(label, value);
        return;
    }
    char text[40];
    snprintf(text, sizeof text, "%.15g", PyFloat_AS_DOUBLE(number));
    char *comma = strchr(text, ','); /* from the program's locale */
    if (comma)
        *comma = '.';
    label_add_utf8(label, text);
    if (text[strspn(text, "-0123456789")] == '\0')
        label_add_utf8(label, ".0");
}

static void add_key(Label *label, PyObject *key, int depth)
{
    if (PyUnicode_Check(key)) {
        add_character(label, '\'');
        add_string(label, key, true);
        add_character(label, '\'');
    } else if (PyLong_CheckExact(key) || PyFloat_CheckExact(key))
        label_add_number(label, key);
    else if (key == Py_None || PyBool_Check(key))
        label_add_utf8(label, key == Py_None ? "None" : key == Py_True ? "True" : "False");
    else if (PyType_Check(key))
        label_add_utf8(label, class_name((PyTypeObject *)key));
    else if (PyTuple_Check(key) && depth < DEEPEST_KEY) {
        add_character(label, '(');
        for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(key) && !is_full(label); index++) {
            label_add_utf8(label, index ? ", " : "");
            add_key(label, PyTuple_GET_ITEM(key, index), depth + 1);
        }
        label_add_utf8(label, PyTuple_GET_SIZE(key) == 1 ? ",)" : ")");
    } else {
        add_character(label, '<');
        label_add_utf8(label, class_name(Py_TYPE(key)));
        add_character(label, '>');
    }
}

void label_add_key(Label *label, PyObject *key)
{
    add_key(label, key, 0);
}
