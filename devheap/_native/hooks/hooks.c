#include <Python.h>

#include "hooks/hooks.h"

#include "sampler/recorder.h"

static unsigned users, native_users;
static bool dense_user_seen;

#ifdef Py_GIL_DISABLED
static PyMutex changing;
#define BEGIN_CHANGE() PyMutex_Lock(&changing)
#define END_CHANGE() PyMutex_Unlock(&changing)
#else
#define BEGIN_CHANGE()
#define END_CHANGE()
#endif

static void install_python_hooks(void)
{
    countdown_pause();
    if (!python_hooks_install(dense_user_seen)) {
        countdown_lock();
        recorders_flag(RECORDING_LOST_HOOKS);
        countdown_unlock();
    }
    countdown_unpause();
}

bool hooks_acquire(bool native, bool dense)
{
    BEGIN_CHANGE();
    users++;
    dense_user_seen |= dense;
    if (native && native_users == 0) {
        python_arenas_hide();
        native = libc_hooks_install();
    }
    install_python_hooks();
    native_users += native;
    END_CHANGE();
    return native;
}

void hooks_release(bool native)
{
    BEGIN_CHANGE();
    if (native && --native_users == 0)
        libc_hooks_remove();
    if (--users == 0) {
        python_hooks_remove();
        dense_user_seen = false;
    }
    END_CHANGE();
}

void hooks_check(void)
{
    BEGIN_CHANGE();
    if (users > 0)
        install_python_hooks();
    END_CHANGE();
}
