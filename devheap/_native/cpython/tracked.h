/* The objects that the collector tracks. */
#pragma once

#include <Python.h>
#include <stdbool.h>

/* Calls `visit` on each until it returns false. No other thread runs Python meanwhile, so `visit`
 * may read any object; it must not allocate one. Free-threaded builds leave frozen objects out.
 * `are_frozen`, unless it is NULL, is true while those that `gc.freeze` has set aside are
 * visited. */
void visit_tracked_objects(bool (*visit)(PyObject *object, void *context), void *context,
                           bool *are_frozen);
