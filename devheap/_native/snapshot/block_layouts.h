/* Tells blocks from their allocators' own bookkeeping. Other threads may be changing it, and the
 * address may be anything, so each answer rests on several fields that must agree. */
#pragma once

#include "system/peek.h"

/* Calls `visit` with each block that is in use in one of glibc's heaps, in order. A freed block
 * that glibc keeps at hand for reuse counts as in use. */
void visit_glibc_heap(PeekCache *cache, uintptr_t start, uintptr_t end,
                      void (*visit)(void *context, uintptr_t block, size_t size), void *context);

/* The size of the block at the address, if glibc gave it a mapping of its own; else 0. */
size_t glibc_mapped_size(PeekCache *cache, uintptr_t block);

/* Whether the address lies in one of pymalloc's pools. If so, `size` is that of the live block
 * that starts there, or 0. */
bool is_in_pymalloc(PeekCache *cache, uintptr_t block, size_t *size);
