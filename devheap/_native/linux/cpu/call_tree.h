/* The top-down tree of a CPU profile, in the same tables as a heap profile's.
 *
 * A frame is a function at its first line. Samples in Python code land one node further down, on
 * a frame with no file: its line is the one running, and its name that of an instruction which
 * failed to specialise, if any. A node's `allocated` holds its nanoseconds and its samples.
 */
#pragma once

#include "cpython/interrupted.h"
#include "sampler/site_frames.h"

typedef struct CallTree CallTree;

/* NULL without memory. */
CallTree *call_tree_new(const Settings *settings);
void call_tree_free(CallTree *tree);
Store *call_tree_store(CallTree *tree);

/* The node for a stack, or OWN_WORK if it is devheap's. With no stack, the node `(program)`. */
uint32_t call_tree_find(CallTree *tree, InterruptedStack *stack, bool in_collector);
