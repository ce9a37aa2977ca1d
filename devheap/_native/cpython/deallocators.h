/* For free_lists.c. Where a free list cannot be closed, its type gets a deallocator that leaves
 * the list empty: slices up to 3.13, and several more before that. */
#pragma once

#include <Python.h>

void deallocators_replace(PyInterpreterState *interpreter);
void deallocators_restore(void);

/* Only before 3.13. */
void deallocators_free_keys(PyInterpreterState *interpreter);
