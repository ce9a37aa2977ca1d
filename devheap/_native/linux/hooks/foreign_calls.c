/* ctypes and cffi keep the address that `dlsym` gave them, perhaps before we hooked it. So we look
 * at each of their function objects as it is called, and put our hook in place of `malloc`. */
#include <Python.h>

#include "linux/hooks/parts.h"

enum { CTYPES, CFFI, KIND_COUNT };

/* Never cleared, because another thread may still be inside a hook. */
static ternaryfunc originals[KIND_COUNT];

static void redirect(void **address)
{
    void *hook = libc_hook_in_place_of(*address);
    if (hook != NULL)
        *address = hook;
}

/* The first field points to the address. Unless that lies in the object itself, it is part of
 * some C library's data, and not ours to change. */
static PyObject *call_ctypes(PyObject *function, PyObject *arguments, PyObject *keywords)
{
    char *address = *(char **)(function + 1);
    if (address > (char *)function &&
        address + sizeof(void *) <= (char *)function + Py_TYPE(function)->tp_basicsize)
        redirect((void **)address);
    return originals[CTYPES](function, arguments, keywords);
}

/* The first field is the C type, and the second the address. */
static PyObject *call_cffi(PyObject *function, PyObject *arguments, PyObject *keywords)
{
    redirect((void **)(function + 1) + 1);
    return originals[CFFI](function, arguments, keywords);
}

static const struct {
    const char *module, *type;
    ternaryfunc hook;
} KINDS[KIND_COUNT] = {
    [CTYPES] = {"_ctypes", "CFuncPtr", call_ctypes},
    [CFFI] = {"_cffi_backend", "_CDataBase", call_cffi},
};

/* Each subclass has a copy of the slot. */
static void replace_call(PyTypeObject *type, ternaryfunc old, ternaryfunc new)
{
    if (type->tp_call == old)
        type->tp_call = new;
    PyObject *subclasses =
        PyObject_CallMethod((PyObject *)&PyType_Type, "__subclasses__", "O", type);
    for (Py_ssize_t i = 0; subclasses != NULL && i < PyList_GET_SIZE(subclasses); i++)
        replace_call((PyTypeObject *)PyList_GET_ITEM(subclasses, i), old, new);
    Py_XDECREF(subclasses);
    PyErr_Clear();
}

/* NULL unless the program has imported it. What it imports later gets our `dlsym`. */
static PyTypeObject *function_type(int kind)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), KINDS[kind].module);
    PyObject *type = module && PyModule_Check(module)
                         ? PyDict_GetItemString(PyModule_GetDict(module), KINDS[kind].type)
                         : NULL;
    bool is_as_expected = type && PyType_Check(type) && ((PyTypeObject *)type)->tp_call &&
                          (size_t)((PyTypeObject *)type)->tp_basicsize >= sizeof(PyObject) + 16;
    return is_as_expected ? (PyTypeObject *)type : NULL;
}

void native_hooks_install_in_python(void)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        PyTypeObject *type = function_type(kind);
        if (type != NULL && originals[kind] == NULL)
            originals[kind] = type->tp_call;
        if (type != NULL)
            replace_call(type, originals[kind], KINDS[kind].hook);
    }
}

void native_hooks_remove_from_python(void)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        PyTypeObject *type = originals[kind] ? function_type(kind) : NULL;
        if (type != NULL)
            replace_call(type, KINDS[kind].hook, originals[kind]);
    }
}
