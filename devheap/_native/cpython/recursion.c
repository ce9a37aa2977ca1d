#include "cpython/internals.h"

#include "cpython/recursion.h"

#include "cpython/proofs.h"

void recursion_lend(int frames)
{
    if (!proven.frames)
        return;
#if PY_VERSION_HEX >= 0x030C0000
    PyThreadState_Get()->py_recursion_remaining += frames;
#else
    PyThreadState_Get()->recursion_remaining += frames;
#endif
}
