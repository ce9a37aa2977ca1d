#include "cpython/internals.h"

#include "cpython/pools.h"

#include "system/files.h"

static PyMemAllocatorEx unhooked;
_Atomic int64_t pools_arena_growth;

void pools_remember_allocator(void)
{
    const char *name = _PyMem_GetCurrentAllocatorName();
    if (name != NULL && strncmp(name, "pymalloc", strlen("pymalloc")) == 0)
        PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &unhooked);
}

void pools_report(char report[POOL_REPORT_SIZE])
{
    memset(report, 0, POOL_REPORT_SIZE);
#ifdef WITH_PYMALLOC
    /* The swap below would catch out an interpreter that runs under a GIL of its own. */
    if (PyInterpreterState_Next(PyInterpreterState_Head()) != NULL)
        return;
    FILE *stream = unhooked.malloc ? system_open_buffer(report, POOL_REPORT_SIZE - 1) : NULL;
    if (stream == NULL)
        return;
    /* Under a hook, CPython takes pymalloc to be off. No object is allocated meanwhile. */
    PyMemAllocatorEx hooked;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &hooked);
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &unhooked);
    _PyObject_DebugMallocStats(stream);
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &hooked);
    fclose(stream);
#endif
}

bool allocator_was_pymalloc(void)
{
    return unhooked.malloc != NULL;
}

/* From a line such as "# bytes in allocated blocks   =   5,123". */
static uint64_t figure_after(const char *report, const char *words)
{
    const char *at = strstr(report, words);
    uint64_t figure = 0;
    for (at = at ? strchr(at, '=') : NULL; at != NULL && *at != '\n' && *at != '\0'; at++)
        figure = *at >= '0' && *at <= '9' ? figure * 10 + (uint64_t)(*at - '0') : figure;
    return figure;
}

PoolUse pools_measure(void)
{
    static char report[POOL_REPORT_SIZE];
    pools_report(report);
    return (PoolUse){
        figure_after(report, "in allocated blocks") + figure_after(report, "to pool headers") +
            figure_after(report, "to quantization"),
        figure_after(report, "in available blocks") + figure_after(report, "unused pools"),
    };
}
