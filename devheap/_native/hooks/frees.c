#include <Python.h>

#include "hooks/frees.h"

#include "hooks/lock.h"

enum { MOST_WATCHERS = 2 };

static FreeWatcher *watchers[MOST_WATCHERS];
static bool is_unbroken[MOST_WATCHERS];
/* Never cleared, because another thread may still be inside a hook. */
static PyMemAllocatorEx inner;
static const void *volatile probe;

static inline void tell_watchers(const void *block)
{
    if (block == probe)
        probe = NULL;
    for (int i = 0; i < MOST_WATCHERS; i++) {
        FreeWatcher *watcher = watchers[i];
        if (watcher != NULL)
            watcher(block);
    }
}

static void watched_free(void *context, void *block)
{
    tell_watchers(block);
    inner.free(context, block);
}

static void *watched_realloc(void *context, void *block, size_t size)
{
    tell_watchers(block);
    return inner.realloc(context, block, size);
}

/* Other hooks may lie above ours, so only real calls show whether ours are still in the chain. */
bool frees_hook_install(void)
{
    if (watchers[0] == NULL && watchers[1] == NULL)
        return true;
    void *block = PyObject_Malloc(16);
    probe = block;
    void *resized = PyObject_Realloc(block, 16);
    bool sees_realloc = probe == NULL;
    probe = block = resized ? resized : block;
    PyObject_Free(block);
    bool sees_free = probe == NULL;
    if (sees_free && sees_realloc)
        return true;
    PyMemAllocatorEx allocator;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    if (!sees_free) {
        inner.free = allocator.free;
        allocator.free = watched_free;
    }
    if (!sees_realloc) {
        inner.realloc = allocator.realloc;
        allocator.realloc = watched_realloc;
    }
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    return false;
}

static int place_of(FreeWatcher *watcher)
{
    return watchers[0] == watcher || (watchers[1] != watcher && watchers[0] == NULL) ? 0 : 1;
}

bool frees_watch(FreeWatcher *watcher)
{
    hooks_lock();
    int place = place_of(watcher);
    watchers[place] = watcher;
    if (!frees_hook_install())
        is_unbroken[0] = is_unbroken[1] = false;
    bool was_unbroken = is_unbroken[place];
    is_unbroken[place] = true;
    hooks_unlock();
    return was_unbroken;
}

void frees_unwatch(FreeWatcher *watcher)
{
    hooks_lock();
    int place = place_of(watcher);
    if (watchers[place] == watcher) {
        watchers[place] = NULL;
        is_unbroken[place] = false;
    }
    PyMemAllocatorEx allocator;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    /* Under someone else's hook ours must stay, and passes calls through. */
    if (watchers[0] == NULL && watchers[1] == NULL && allocator.free == watched_free &&
        allocator.realloc == watched_realloc) {
        allocator.free = inner.free;
        allocator.realloc = inner.realloc;
        PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    }
    hooks_unlock();
}
