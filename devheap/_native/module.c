/* devheap._native.core: gathers the Python bindings of each part. */
#include <Python.h>

static int add_bindings(PyObject *module)
{
    return 0;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "devheap._native.core",
    .m_size = -1, /* Allocators belong to the process, and so does our state. */
};

PyMODINIT_FUNC PyInit_core(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module == NULL)
        return NULL;
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    if (add_bindings(module) < 0)
        Py_CLEAR(module);
    return module;
}
