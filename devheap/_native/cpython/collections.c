/* A full collection visits every object that is tracked, so we keep one whose visit tells us. */
#include "cpython/internals.h"

#include "cpython/collections.h"

static PyObject *marker;
static void (*notice_collection)(void);
/* The main interpreter's, which is static. */
static const struct _gc_runtime_state *collector;
static uintptr_t last_frozen; /* When the marker was tracked. */

static int visit_marker(PyObject *self, visitproc visit, void *argument)
{
    if (notice_collection != NULL)
        notice_collection();
    return 0;
}

static PyTypeObject MarkerType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "devheap._native.core.CollectionMarker",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = visit_marker,
};

static uintptr_t frozen_last(void)
{
#ifdef Py_GIL_DISABLED
    return 0;
#else
    return collector->permanent_generation.head._gc_prev;
#endif
}

void collections_watch(void (*notice)(void))
{
    collector = &PyInterpreterState_Main()->gc;
    if (marker == NULL && PyType_Ready(&MarkerType) == 0) {
        marker = PyType_GenericAlloc(&MarkerType, 0);
        last_frozen = frozen_last();
    }
    PyErr_Clear();
    notice_collection = notice;
}

void collections_unwatch(void)
{
    notice_collection = NULL;
    Py_CLEAR(marker);
}

bool collection_is_under_way(void)
{
    return PyInterpreterState_Main()->gc.collecting;
}

bool watched_collector_is_running(void)
{
    return marker != NULL && collector->collecting && frozen_last() == last_frozen;
}

void collections_renew_watch(void)
{
    if (marker == NULL || collection_is_under_way())
        return;
    PyObject_GC_UnTrack(marker);
    PyObject_GC_Track(marker);
    last_frozen = frozen_last();
}
