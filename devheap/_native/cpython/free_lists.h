/* Python's free lists. All of these need the GIL.
 *
 * A free list hands a dead object's block to the next object of its type, and no allocator hears
 * of it. Left alone, a line that makes a temporary is charged for the object that a later line
 * keeps. So each list is either closed, or watched through its type's deallocator: see
 * hooks/deallocators.c.
 */
#pragma once

#include <Python.h>
#include <stdbool.h>

#if PY_VERSION_HEX >= 0x030E0000
typedef Py_ssize_t FreeListCount;
#else
typedef int FreeListCount;
#endif

enum { LONGEST_RECYCLED_TUPLE = 20 };

typedef enum {
    /* Objects enter these only through their type's `tp_dealloc`, so they can be watched. */
    TUPLES, /* One for each length, from 1. */
    LISTS = TUPLES + LONGEST_RECYCLED_TUPLE,
    DICTS,
    SLICES,
    CONTEXTS,
    ASENDS,
#if PY_VERSION_HEX >= 0x030E0000
    LIST_ITERATORS,
    TUPLE_ITERATORS,
    METHODS,
    BUILT_IN_METHODS,
#endif
    WATCHABLE_LIST_COUNT,

    FLOATS = WATCHABLE_LIST_COUNT,
    DICT_KEYS,
#if PY_VERSION_HEX >= 0x030E0000
    INTS,
    RANGES,
    RANGE_ITERATORS,
    CLASS_BUILT_IN_METHODS,
    FUTURE_ITERATORS,
#endif
#if PY_VERSION_HEX >= 0x030F0000
    COMPLEXES,
#endif
    FREE_LIST_COUNT,
} FreeListKind;

/* In place of a link: the entries are in an array, or there is room for only one. */
enum { IN_ARRAY = -1, ONLY_ONE = -2 };

typedef struct {
    void **entries;
    FreeListCount *count;
    int link; /* Where in an entry the address of the next one is. */
} FreeList;

/* The main interpreter's, once `free_lists_find` has succeeded on a build with a GIL. */
extern __attribute__((visibility("hidden"))) FreeList free_lists[FREE_LIST_COUNT];

#define LIST_IS_ARRAY(kind)                                                                        \
    (PY_VERSION_HEX < 0x030E0000 &&                                                                \
     ((kind) == LISTS || (kind) == DICTS || (kind) == ASENDS || (kind) == DICT_KEYS))

/* Before 3.13 the list of dict keys can be neither closed nor watched, since a dict that grows
 * puts its old keys there. So it is emptied whenever a dict is freed or an object is allocated. */
#define KEYS_STAY_OPEN (PY_VERSION_HEX < 0x030D0000)

#ifdef Py_GIL_DISABLED
#define THREADS_HAVE_FREE_LISTS 1
#else
#define THREADS_HAVE_FREE_LISTS 0
#endif

/* Finds the lists, and proves by their behaviour that they are laid out as we expect. If it is
 * false, none of the others may be called. */
bool free_lists_find(void);

/* Frees the newest entry. False if there was none. */
bool free_list_drop(FreeListKind kind);

/* Empties every list, and closes those that can be closed, from `first` on. The others open. */
void free_lists_close_from(FreeListKind first);

/* Closes again what a full collection has opened, up to 3.13, or the lists of a new thread on a
 * free-threaded build. Safe inside the object and arena allocators. False if nothing was open. */
bool free_lists_keep_closed(void);
