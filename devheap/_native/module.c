/* devheap._native.core: gathers the Python bindings of each part. */
#include "bindings/bindings.h"

#include "cpython/pools.h"
#include "cpython/proofs.h"
#include "system/bindings.h"

static int add_bindings(PyObject *module)
{
    static int (*const parts[])(PyObject *) = {
        bind_recorder, bind_labels,    bind_stepper,  bind_process, bind_threads,
        bind_snapshot, bind_preview,   bind_timeline, bind_graphs,  bind_columns,
        bind_lists,    bind_heaptrack, bind_sockets,  bind_system,
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(parts); i++) {
        if (parts[i](module) < 0)
            return -1;
    }
    return 0;
}

static PyObject *can_read_objects(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(proven.frames && proven.collector && proven.containers);
}

static PyObject *resident_sizes(PyObject *module, PyObject *unused)
{
    Residency sizes = system_residency();
    return Py_BuildValue("KK", (unsigned long long)sizes.now, (unsigned long long)sizes.anonymous);
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "devheap._native.core",
    .m_methods =
        (PyMethodDef[]){
            {"can_read_objects", can_read_objects, METH_NOARGS, NULL},
            {"resident_sizes", resident_sizes, METH_NOARGS, NULL},
            {0},
        },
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
    layouts_prove();
    pools_remember_allocator();
    if (add_bindings(module) < 0)
        Py_CLEAR(module);
    return module;
}
