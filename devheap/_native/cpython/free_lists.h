/* Turns Python's free lists off and on. All of these need the GIL.
 *
 * A free list hands a dead object's block to the next object of its type, and no allocator hears
 * of it. So a line that makes a temporary is charged for the object that a later line keeps.
 * docs/sampling.md lists what each version recycles.
 */
#pragma once

#include <Python.h>
#include <stdbool.h>

/* False if objects are recycled all the same. */
bool free_lists_turn_off(void);
void free_lists_turn_on(void);

/* Closes any list that is open: after a full collection up to 3.13, and on a new thread of a
 * free-threaded Python. Safe inside the object and arena allocators. False if there was none. */
bool free_lists_keep_off(void);

#define COLLECTIONS_OPEN_FREE_LISTS (PY_VERSION_HEX < 0x030E0000)

#ifdef Py_GIL_DISABLED
#define THREADS_HAVE_FREE_LISTS 1
#else
#define THREADS_HAVE_FREE_LISTS 0
#endif

/* Before 3.13 the list of dict keys cannot be closed, and a dict that grows puts its old keys
 * there. So each allocation of an object checks it. */
#if PY_VERSION_HEX < 0x030D0000
extern __attribute__((visibility("hidden"))) const int *recycled_keys_count;
#define free_lists_hold_keys() (*recycled_keys_count > 0)
#else
#define free_lists_hold_keys() false
#endif
