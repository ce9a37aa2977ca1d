#include "hooks/recycling.h"

#include "sampler/handover.h"
#include "sampler/recorder.h"

/* Free lists hold small blocks. A larger one may be a pool that only begins with this object. */
enum { LARGEST_RECYCLED = 1024 };
/* An object follows up to two headers: its managed dict's, and the collector's. */
enum { HEADER = 16, MOST_HEADERS = 2 };

/* Reads nothing of the object, which may not have its type yet. */
static inline void note_use(uintptr_t start, size_t most_offset)
{
    for (size_t offset = 0; offset <= most_offset; offset += HEADER) {
        if (UNLIKELY(may_be_sampled((void *)(start - offset))))
            handover_to_this_line(start - offset, offset + 1, LARGEST_RECYCLED);
    }
}

int hook_track(unsigned domain, uintptr_t block, size_t size)
{
    note_use(block, 0);
    return PyTraceMalloc_Track(domain, block, size);
}

PyObject *hook_init(PyObject *object, PyTypeObject *type)
{
    note_use((uintptr_t)object, MOST_HEADERS * HEADER);
    return PyObject_Init(object, type);
}

void hook_new_reference(PyObject *object)
{
    note_use((uintptr_t)object, MOST_HEADERS * HEADER);
    _Py_NewReference(object);
}
