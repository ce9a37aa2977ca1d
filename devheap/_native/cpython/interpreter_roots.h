/* What the interpreter itself holds for the program: hooks, codecs and the like. */
#pragma once

#include <stdbool.h>

/* Needs the GIL. The addresses may be NULL, and must only be compared, never followed. */
void visit_interpreter_roots(void (*visit)(void *context, const char *name, void *address),
                             void *context);

/* Whether the interpreter's fields lie where our headers say. It allocates. */
bool interpreter_is_as_expected(void);
