#include <Python.h>

#include "hooks/lock.h"
#include "system/system.h"

#ifdef Py_GIL_DISABLED
static PyMutex changing;

/* A fork stops the other threads between two steps of a change, and each step can be done again. */
static void after_fork_in_child(void)
{
    changing = (PyMutex){0};
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    system_watch_forks(NULL, NULL, after_fork_in_child);
}
#endif

/* Where there is a GIL, that is enough. */
void hooks_lock(void)
{
#ifdef Py_GIL_DISABLED
    PyMutex_Lock(&changing);
#endif
}

void hooks_unlock(void)
{
#ifdef Py_GIL_DISABLED
    PyMutex_Unlock(&changing);
#endif
}
