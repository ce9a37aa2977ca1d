/* Allocators that are built into a library, and that we know well enough to count block by block.
 * They depend on another project's internals, so each first checks that the library is as it
 * expects. If not, the page ledger goes on counting it. */
#pragma once

#include "linux/loader/libraries.h"

typedef enum { ALLOCATOR_ABSENT, ALLOCATOR_NOT_UNDERSTOOD, ALLOCATOR_FOUND } Finding;

/* Each finds the places that hold its allocator's functions, and lists them with `built_in_add`. */
Finding arrow_find(Library *library, void *handle);
Finding jemalloc_find(Library *library);

void built_in_add(Library *library, void **place, void *hook);
