/* Builds the name of a node or an edge as the inside of a JSON string, in ASCII, straight from
 * objects' memory. What does not fit is cut and marked. */
#pragma once

#include <Python.h>
#include <stdbool.h>

enum { LONGEST_LABEL = 120, LONGEST_PLACE = 500, LONGEST_ESCAPE = 12 };

typedef struct {
    size_t length, characters, limit;
    char text[(LONGEST_PLACE + 1) * LONGEST_ESCAPE];
} Label;

static inline void label_start(Label *label, size_t limit)
{
    label->limit = limit;
    label->length = label->characters = 0;
}

void label_add_bytes(Label *label, const char *utf8, size_t size);
void label_add_utf8(Label *label, const char *text);
void label_add_str(Label *label, PyObject *string);
void label_add_integer(Label *label, long long value);

/* An exact int or float: its value, or its class where the int is huge. */
void label_add_number(Label *label, PyObject *number);

/* A dict key as Python would show it, or `<Class>` where that takes the program's `__repr__`. */
void label_add_key(Label *label, PyObject *key);
