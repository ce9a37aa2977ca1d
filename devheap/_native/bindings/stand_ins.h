/* Functions of ours that take the place of Python's own. They are in C so that no frame of ours
 * shows in a traceback. */
#pragma once

#include <Python.h>

#define WITH_KEYWORDS(name, function)                                                              \
    {name, (PyCFunction)(void (*)(void))function, METH_VARARGS | METH_KEYWORDS, NULL}

/* Puts `method` into the module, and gives the function that had its name. */
int stand_in(PyObject *module, PyMethodDef *method, PyObject **real);

/* Stops sampling, and does what was put off until the program's end. */
void end_program(void);
