/* The instructions that decide whether a variable is read again, in one form for all versions of
 * Python. devheap/questions/why/liveness.py follows them. Nothing here allocates. */
#pragma once

#include <Python.h>
#include <stdbool.h>

/* The same numbers as `Action` in devheap/model/object_graph.py. */
typedef enum {
    ACTION_READ, /* a local variable */
    ACTION_WRITE,
    ACTION_READ_GLOBAL,
    ACTION_WRITE_GLOBAL,
    ACTION_ATTRIBUTE,
    ACTION_JUMP,
    ACTION_BRANCH, /* may jump, or go on */
    ACTION_STOP,   /* returns or raises */
    ACTION_DISCARD,
    ACTION_HANDLER, /* an exception from `offset` up to `end` leads to `target` */
} Action;

/* Offsets are in bytes. An instruction's is that of its last inline cache. */
typedef struct {
    Action action;
    int offset, target, end;
    PyObject *name;
} Instruction;

/* False, perhaps after some visits, if the code is too long or a tool has rewritten it. */
bool visit_instructions(PyCodeObject *code, void (*visit)(void *context, const Instruction *),
                        void *context);

/* Whether we decode this code as Python does. It allocates. */
bool decodes_as_python_does(PyCodeObject *code);
