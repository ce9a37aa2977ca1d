#include "cpython/internals.h"

#include "cpython/allocator.h"

bool allocator_is_plain_pymalloc(void)
{
    const char *name = _PyMem_GetCurrentAllocatorName();
    return name != NULL && strcmp(name, "pymalloc") == 0;
}
