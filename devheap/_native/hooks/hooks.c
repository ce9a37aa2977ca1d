#include <Python.h>

#include "hooks/hooks.h"

#include "cpython/proofs.h"
#include "hooks/frees.h"
#include "hooks/lock.h"
#include "hooks/python_hooks.h"
#include "sampler/recorder.h"
#include "system/native.h"

static unsigned users;
static bool dense_user_seen;

static void flag_recorders(uint64_t flag)
{
    countdown_lock();
    recorders_flag(flag);
    countdown_unlock();
}

static void install_python_hooks(void)
{
    countdown_pause();
    if (!python_hooks_install(dense_user_seen))
        flag_recorders(RECORDING_LOST_HOOKS);
    frees_hook_install();
    countdown_unpause();
}

static void check_native_hooks(void)
{
    if (native_hooks_are_intact())
        return;
    flag_recorders(RECORDING_LOST_HOOKS);
    Py_BEGIN_ALLOW_THREADS
    native_hooks_repair();
    Py_END_ALLOW_THREADS
}

uint64_t hooks_acquire(bool native, bool dense)
{
    hooks_lock();
    arena_hooks_install();
    users++;
    hooks_unlock();
    uint64_t flags = 0;
    if (native) {
        check_native_hooks();
        Py_BEGIN_ALLOW_THREADS
        flags = native_hooks_install();
        Py_END_ALLOW_THREADS
    }
    hooks_lock();
    dense_user_seen |= dense;
    install_python_hooks();
    countdown_pause();
    bool recycles = !python_hooks_control_free_lists();
    if (flags != 0)
        native_hooks_install_in_python();
    countdown_unpause();
    hooks_unlock();
    return flags | (recycles ? RECORDING_FREE_LISTS : 0) |
           (proven.frames ? 0 : RECORDING_NO_STACKS) | (proven.contexts ? 0 : RECORDING_NO_LABELS);
}

void hooks_release(bool native)
{
    hooks_lock();
    if (--users == 0) {
        python_hooks_remove();
        arena_hooks_remove();
        frees_hook_install();
        dense_user_seen = false;
        if (!python_is_shutting_down())
            native_hooks_remove_from_python();
    }
    hooks_unlock();
    if (native) {
        Py_BEGIN_ALLOW_THREADS
        native_hooks_remove();
        Py_END_ALLOW_THREADS
    }
}

void hooks_check(void)
{
    check_native_hooks();
    hooks_lock();
    if (users > 0)
        install_python_hooks();
    hooks_unlock();
}
