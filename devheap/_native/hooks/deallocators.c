/* Lets Python's busiest free lists stay open, and yet samples as if they were closed.
 *
 * We cannot see a block leave a list, but we see it enter. So its next use is counted then, in
 * advance, on the shared lane. While the lane has not run out, no use of any entry can be the one
 * that is to be sampled. When it does run out, the lists are emptied and their bytes go back to the
 * lane, so the allocation that reaches the deadline always comes through the allocator's hook.
 *
 * A block that does not fit in the lane, or that is a sample, is freed instead of being kept.
 */
#include <Python.h>

#include "hooks/python_hooks.h"

#include "cpython/free_lists.h"
#include "sampler/blocks.h"
#include "sampler/countdown.h"

enum { COLLECTOR_HEADER = 16 };

/* Never cleared, because a subclass that was made meanwhile has inherited our function. */
static destructor originals[WATCHABLE_LIST_COUNT];
static int64_t block_sizes[WATCHABLE_LIST_COUNT];
static bool is_watching;

static OUT_OF_LINE void free_after_all(FreeListKind kind)
{
    shared_lane.left += block_sizes[kind];
    if (is_watching)
        free_list_drop(kind);
}

/* Another interpreter's objects go to other lists, and a subclass's instances go to none. */
HOOK_PART void count_if_kept(PyObject *object, FreeListKind kind, bool is_array)
{
    const FreeList *list = &free_lists[kind];
    if (UNLIKELY(list->entries[is_array ? *list->count - 1 : 0] != object))
        return;
    if (UNLIKELY((shared_lane.left -= block_sizes[kind]) < 0) ||
        UNLIKELY(may_be_sampled((char *)object - COLLECTOR_HEADER)))
        free_after_all(kind);
}

#if PY_VERSION_HEX >= 0x030E0000
#define CALL_NESTED(original, object, slot) original(object)
#else

/* Python's trashcan keeps a deep nest of containers from overflowing the C stack. It works only
 * for the function in the type's slot, which is now ours. Shallow nests can do without it. */
enum { SHALLOW = 4 };
static THREAD_LOCAL unsigned nesting;

static OUT_OF_LINE void call_in_trashcan(destructor original, PyObject *object, destructor slot,
                                         FreeListKind kind)
{
    PyObject_GC_UnTrack(object);
    Py_TRASHCAN_BEGIN(object, slot)
    original(object);
    count_if_kept(object, kind, LIST_IS_ARRAY(kind));
    Py_TRASHCAN_END
}

#define CALL_NESTED(original, object, slot)                                                        \
    if (UNLIKELY(nesting >= SHALLOW))                                                              \
        return call_in_trashcan(original, object, slot, kind);                                     \
    nesting++;                                                                                     \
    original(object);                                                                              \
    nesting--
#endif

static void free_tuple(PyObject *object)
{
    size_t kind = TUPLES + (size_t)Py_SIZE(object) - 1;
    kind = kind < LISTS ? kind : TUPLES;
    CALL_NESTED(originals[TUPLES], object, free_tuple);
    count_if_kept(object, kind, false);
}

static void free_list(PyObject *object)
{
    FreeListKind kind = LISTS;
    CALL_NESTED(originals[kind], object, free_list);
    count_if_kept(object, kind, LIST_IS_ARRAY(LISTS));
}

#if KEYS_STAY_OPEN
/* With no dict in the list, each new one comes through the hook, which empties that of keys. */
static void free_dict_and_keys(PyObject *object)
{
    originals[DICTS](object);
    const FreeList *dicts = &free_lists[DICTS];
    if (dicts->entries[*dicts->count - 1] != object || !is_watching)
        return;
    --*dicts->count;
    PyObject_GC_Del(object);
    python_hooks_drop_keys();
}
#define DICT_DEALLOCATOR free_dict_and_keys
#else
#define DICT_DEALLOCATOR originals[DICTS]
#endif

static void free_dict(PyObject *object)
{
    FreeListKind kind = DICTS;
    CALL_NESTED(DICT_DEALLOCATOR, object, free_dict);
    if (!KEYS_STAY_OPEN)
        count_if_kept(object, kind, LIST_IS_ARRAY(DICTS));
}

#define DEFINE_DEALLOCATOR(name, kind)                                                             \
    static void name(PyObject *object)                                                             \
    {                                                                                              \
        originals[kind](object);                                                                   \
        count_if_kept(object, kind, LIST_IS_ARRAY(kind));                                          \
    }
DEFINE_DEALLOCATOR(free_slice, SLICES)
DEFINE_DEALLOCATOR(free_context, CONTEXTS)
DEFINE_DEALLOCATOR(free_asend, ASENDS)
#if PY_VERSION_HEX >= 0x030E0000
DEFINE_DEALLOCATOR(free_list_iterator, LIST_ITERATORS)
DEFINE_DEALLOCATOR(free_tuple_iterator, TUPLE_ITERATORS)
DEFINE_DEALLOCATOR(free_method, METHODS)
DEFINE_DEALLOCATOR(free_built_in_method, BUILT_IN_METHODS)
#endif

typedef struct {
    FreeListKind kind;
    PyTypeObject *type;
    destructor ours;
} Watched;

static void for_each_type(void (*change)(Watched))
{
    const Watched all[] = {
        {TUPLES, &PyTuple_Type, free_tuple},
        {LISTS, &PyList_Type, free_list},
        {DICTS, &PyDict_Type, free_dict},
        {SLICES, &PySlice_Type, free_slice},
        {CONTEXTS, &PyContext_Type, free_context},
        {ASENDS, &_PyAsyncGenASend_Type, free_asend},
#if PY_VERSION_HEX >= 0x030E0000
        {LIST_ITERATORS, &PyListIter_Type, free_list_iterator},
        {TUPLE_ITERATORS, &PyTupleIter_Type, free_tuple_iterator},
        {METHODS, &PyMethod_Type, free_method},
        {BUILT_IN_METHODS, &PyCFunction_Type, free_built_in_method},
#endif
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(all); i++)
        change(all[i]);
}

int64_t deallocators_empty_lists(void)
{
    int64_t bytes = 0;
    for (FreeListKind kind = 0; is_watching && kind < WATCHABLE_LIST_COUNT; kind++) {
        while (*free_lists[kind].entries != NULL && free_list_drop(kind))
            bytes += block_sizes[kind];
    }
    return bytes;
}

/* A slot that another tool has taken since the first time is left to it. */
static void replace(Watched each)
{
    if (originals[each.kind] == NULL)
        originals[each.kind] = each.type->tp_dealloc;
    if (each.type->tp_dealloc == originals[each.kind])
        each.type->tp_dealloc = each.ours;
    block_sizes[each.kind] = COLLECTOR_HEADER + each.type->tp_basicsize;
}

static void restore(Watched each)
{
    if (each.type->tp_dealloc == each.ours)
        each.type->tp_dealloc = originals[each.kind];
}

void deallocators_watch(void)
{
    for_each_type(replace);
    for (int length = LONGEST_RECYCLED_TUPLE; length > 0; length--)
        block_sizes[TUPLES + length - 1] = block_sizes[TUPLES] + length * PyTuple_Type.tp_itemsize;
    is_watching = true;
}

void deallocators_restore(void)
{
    is_watching = false;
    for_each_type(restore);
}
