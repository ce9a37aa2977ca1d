#include <Python.h>

#include "hooks/parts.h"

#include "sampler/countdown.h"

static PyObjectArenaAllocator inner_arenas;

static void *allocate_arena(void *context, size_t size)
{
    int64_t left = countdown_suspend();
    void *arena = inner_arenas.alloc(context, size);
    lane.left = left;
    return arena;
}

/* An arena's bytes are counted as its blocks, and must not count again as a mapping. */
void arena_hooks_install(void)
{
    if (inner_arenas.alloc != NULL)
        return;
    PyObject_GetArenaAllocator(&inner_arenas);
    PyObjectArenaAllocator hooks = inner_arenas;
    hooks.alloc = allocate_arena;
    PyObject_SetArenaAllocator(&hooks);
}
