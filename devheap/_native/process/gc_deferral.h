/* Keeps garbage collections, and so the program's finalizers, off our threads.
 *
 * Python collects on whichever thread passes the threshold, and has no switch for one thread. So
 * the threshold is raised while a thread of ours runs Python code, which is never for long.
 * `gc.collect` and `gc.isenabled` are unaffected. All of this needs the GIL.
 */
#pragma once

#include <Python.h>
#include <stdbool.h>

/* Must come first. False with an exception set. */
bool gc_deferral_set_up(void);

/* Returns whether this thread deferred collections before. */
bool gc_defer(bool defers);

void gc_deferral_reset_after_fork(void);

/* For a long wait, during which the program must collect as usual. */
#define WITH_COLLECTIONS_AND_NO_GIL(statement)                                                     \
    do {                                                                                           \
        bool deferred = gc_defer(false);                                                           \
        Py_BEGIN_ALLOW_THREADS                                                                     \
        statement;                                                                                 \
        Py_END_ALLOW_THREADS                                                                       \
        gc_defer(deferred);                                                                        \
    } while (0)
