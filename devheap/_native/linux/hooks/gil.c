/* Hooks on the calls by which an extension lets go of the GIL and takes it again. They tell which
 * line waits for a library's threads, and when a library's pages are worth a look. */
#include <Python.h>

#include "hooks/recycling.h"
#include "linux/hooks/parts.h"

#include "linux/loader/imports.h"
#include "linux/memory/ledger.h"
#include "linux/memory/watch.h"
#include "linux/stacks/waiters.h"

static THREAD_LOCAL Library *last_caller;
static THREAD_LOCAL bool is_ledger_call, expects_library;

static Library *caller_at(void *address)
{
    Library *library = last_caller;
    if (library == NULL || !library->is_loaded ||
        (uintptr_t)address - library->start >= library->end - library->start)
        library = last_caller = library_at((uintptr_t)address);
    return library;
}

static int catch_up_between_instructions(void *unused)
{
    Py_BEGIN_ALLOW_THREADS
    imports_catch_up(NULL);
    Py_END_ALLOW_THREADS
    return 0;
}

/* Python may make the call on another thread, and before the library is there. */
void gil_hooks_expect_library(void)
{
    expects_library = true;
    if (thread_is_attached())
        call_at_safe_point(catch_up_between_instructions);
}

static inline void catch_up_if_expected(void)
{
    if (UNLIKELY(expects_library)) {
        expects_library = false;
        imports_catch_up(NULL);
    }
}

static PyThreadState *hook_save_thread(void)
{
    Library *library = caller_at(__builtin_return_address(0));
    is_ledger_call = ledger_has_ranges && library != NULL && ledger_may_grow_in(library);
    if (is_ledger_call)
        residency_call_begins();
    waiter_begin(library);
    PyThreadState *thread = PyEval_SaveThread();
    catch_up_if_expected();
    return thread;
}

static void end_call(void)
{
    catch_up_if_expected();
    if (is_ledger_call || (ledger_has_ranges && last_caller && ledger_may_grow_in(last_caller)))
        residency_call_ends();
    is_ledger_call = false;
    waiter_end();
}

static void hook_restore_thread(PyThreadState *thread)
{
    end_call();
    PyEval_RestoreThread(thread);
}

static void hook_acquire_thread(PyThreadState *thread)
{
    end_call();
    PyEval_AcquireThread(thread);
}

static PyGILState_STATE hook_ensure(void)
{
    waiter_interrupt();
    return PyGILState_Ensure();
}

static void hook_release(PyGILState_STATE state)
{
    PyGILState_Release(state);
    waiter_resume();
}

static Import imports[] = {
    {"PyEval_SaveThread", hook_save_thread, IMPORT_NOT_IN_PYTHON, NULL},
    {"PyEval_RestoreThread", hook_restore_thread, IMPORT_NOT_IN_PYTHON, NULL},
    {"PyEval_AcquireThread", hook_acquire_thread, IMPORT_NOT_IN_PYTHON, NULL},
    {"PyGILState_Ensure", hook_ensure, IMPORT_NOT_IN_PYTHON, NULL},
    {"PyGILState_Release", hook_release, IMPORT_NOT_IN_PYTHON, NULL},
};
static Import recycling[] = {
    {"PyTraceMalloc_Track", hook_track, IMPORT_NOT_IN_INTERPRETER, NULL},
    {"PyObject_Init", hook_init, IMPORT_NOT_IN_INTERPRETER, NULL},
    {"_Py_NewReference", hook_new_reference, IMPORT_NOT_IN_INTERPRETER, NULL},
};
static ImportGroup recycling_hooks = {.imports = recycling,
                                      .count = sizeof recycling / sizeof *recycling};
ImportGroup gil_hooks = {
    .imports = imports, .count = sizeof imports / sizeof *imports, .companion = &recycling_hooks};
