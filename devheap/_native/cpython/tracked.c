#include "cpython/object_layouts.h"

#include "cpython/tracked.h"

typedef struct {
    bool (*visit)(PyObject *, void *);
    void *context;
} Visit;

static int visit_if_alive(PyObject *object, void *argument)
{
    Visit *visit = argument;
    /* A careless destructor lets go of the GIL before it untracks its object. */
    return Py_REFCNT(object) <= 0 || visit->visit(object, visit->context);
}

#ifdef Py_GIL_DISABLED

void visit_tracked_objects(bool (*visit)(PyObject *, void *), void *context, bool *are_frozen)
{
    PyUnstable_GC_VisitObjects(visit_if_alive, &(Visit){visit, context});
}

#else

static PyGC_Head *next_in_generation(PyGC_Head *link)
{
    return (PyGC_Head *)(link->_gc_next & ~(uintptr_t)3); /* The low bits are flags. */
}

static bool visit_generation(struct gc_generation *generation, Visit *visit)
{
    PyGC_Head *head = &generation->head;
    for (PyGC_Head *link = next_in_generation(head); link != head; link = next_in_generation(link))
        if (!visit_if_alive((PyObject *)(link + 1), visit))
            return false;
    return true;
}

void visit_tracked_objects(bool (*visit)(PyObject *, void *), void *context, bool *are_frozen)
{
    struct _gc_runtime_state *state = &PyInterpreterState_Get()->gc;
    struct gc_generation *generations = youngest_generation(state);
    Visit each = {visit, context};
    if (are_frozen)
        *are_frozen = true;
    bool going = visit_generation(&state->permanent_generation, &each);
    if (are_frozen)
        *are_frozen = false;
    for (int age = 2; going && age >= 0; age--)
        going = visit_generation(&generations[age], &each);
}

#endif
