#include <Python.h>

#include "hooks/hooks.h"

#include "platform/imports.h"
#include "sampler/recorder.h"
#include "snapshot/survivors.h"
#include "trace/ages.h"

static unsigned users;
static bool dense_user_seen;

#ifdef Py_GIL_DISABLED
static PyMutex changing;
#define BEGIN_CHANGE() PyMutex_Lock(&changing)
#define END_CHANGE() PyMutex_Unlock(&changing)
#else
#define BEGIN_CHANGE()
#define END_CHANGE()
#endif

static void flag_lost_hooks(void)
{
    countdown_lock();
    recorders_flag(RECORDING_LOST_HOOKS);
    countdown_unlock();
}

static void resume_others(void)
{
    survivors_resume();
    ages_resume();
}

static void install_python_hooks(void)
{
    countdown_pause();
    if (!python_hooks_install(dense_user_seen))
        flag_lost_hooks();
    resume_others();
    countdown_unpause();
}

static void check_libc_hooks(void)
{
    if (imports_are_intact())
        return;
    flag_lost_hooks();
    Py_BEGIN_ALLOW_THREADS
    imports_repair();
    Py_END_ALLOW_THREADS
}

bool hooks_acquire(bool native, bool dense)
{
    if (native) {
        BEGIN_CHANGE();
        python_arenas_hide();
        END_CHANGE();
        check_libc_hooks();
        Py_BEGIN_ALLOW_THREADS
        native = libc_hooks_install();
        Py_END_ALLOW_THREADS
    }
    BEGIN_CHANGE();
    users++;
    dense_user_seen |= dense;
    install_python_hooks();
    END_CHANGE();
    return native;
}

void hooks_release(bool native)
{
    BEGIN_CHANGE();
    if (--users == 0) {
        python_hooks_remove();
        resume_others();
        dense_user_seen = false;
    }
    END_CHANGE();
    if (native) {
        Py_BEGIN_ALLOW_THREADS
        imports_restore();
        Py_END_ALLOW_THREADS
    }
}

void hooks_check(void)
{
    check_libc_hooks();
    BEGIN_CHANGE();
    if (users > 0)
        install_python_hooks();
    END_CHANGE();
}

void hooks_change(void (*change)(void))
{
    BEGIN_CHANGE();
    change();
    END_CHANGE();
}
