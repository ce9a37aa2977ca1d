/* The type and name under which DevTools shows each thing. */
#pragma once

#include "cpython/references.h"
#include "snapshot/graph.h"
#include "snapshot/label.h"

NodeType name_object(Label *label, PyObject *object, bool with_values);
void name_thread(Label *label, PyThreadState *thread, PyObject *thread_objects);
void name_frame(Label *label, const RunningFrame *frame);

/* The name of the edge to a dict's value: a plain string as it is, other keys as `[key]`. */
void name_entry(Label *label, PyObject *key, bool with_values);

/* After the name of the object that owns it, which is escaped already; NULL if several share it. */
void name_native_memory(Label *label, const char *owner, size_t owner_length);
