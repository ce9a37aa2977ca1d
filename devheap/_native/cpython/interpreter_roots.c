#include "cpython/object_layouts.h"

#include "cpython/interpreter_roots.h"
#include "cpython/objects.h"
#include "system/system.h"

#if SINCE(13)
#define CODECS(interpreter, field) (interpreter)->codecs.field
#else
#define CODECS(interpreter, field) (interpreter)->codec_##field
#endif

void visit_interpreter_roots(void (*visit)(void *, const char *, void *), void *context)
{
    PyInterpreterState *interpreter = PyInterpreterState_Get();
#ifdef HAVE_FORK
    static const char FORK[] = "(hooks of os.register_at_fork)";
    visit(context, FORK, interpreter->before_forkers);
    visit(context, FORK, interpreter->after_forkers_parent);
    visit(context, FORK, interpreter->after_forkers_child);
#endif
    static const char REGISTRY[] = "(registry of codecs)", EXIT[] = "(hooks of atexit.register)";
    visit(context, REGISTRY, CODECS(interpreter, search_path));
    visit(context, REGISTRY, CODECS(interpreter, search_cache));
    visit(context, REGISTRY, CODECS(interpreter, error_registry));
    /* The collector is not shown this list, so no walk comes to it. */
    static const char AUDIT[] = "(hooks of sys.addaudithook)";
    PyObject *hooks = interpreter->audit_hooks;
    if (hooks && system_is_readable((uintptr_t)&hooks->ob_type) && PyList_CheckExact(hooks))
        for (Py_ssize_t index = 0; index < PyList_GET_SIZE(hooks); index++)
            visit(context, AUDIT, PyList_GET_ITEM(hooks, index));
#if SINCE(14)
    visit(context, EXIT, interpreter->atexit.callbacks);
#else
    for (int index = 0; index < interpreter->atexit.ncallbacks; index++) {
        if (interpreter->atexit.callbacks[index] == NULL)
            continue;
        visit(context, EXIT, interpreter->atexit.callbacks[index]->func);
        visit(context, EXIT, interpreter->atexit.callbacks[index]->args);
        visit(context, EXIT, interpreter->atexit.callbacks[index]->kwargs);
    }
#endif
}

/* The interpreter's dict lies before the hooks, and the count of exit hooks among them. */
bool interpreter_is_as_expected(void)
{
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    if (PyInterpreterState_GetDict(interpreter) != interpreter->dict)
        return false;
    PyObject *strict = PyCodec_LookupError("strict");
    PyObject *registry = CODECS(interpreter, error_registry);
    bool matches = strict && registry && find_by_name(registry, "strict") == strict;
    Py_XDECREF(strict);
#if !SINCE(14)
    PyObject *atexit = PyImport_ImportModule("atexit");
    PyObject *count = atexit ? PyObject_CallMethod(atexit, "_ncallbacks", NULL) : NULL;
    matches &= count && PyLong_AsLong(count) == interpreter->atexit.ncallbacks;
    Py_XDECREF(count);
    Py_XDECREF(atexit);
#endif
    return matches;
}
