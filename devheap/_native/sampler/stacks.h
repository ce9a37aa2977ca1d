/* Turns a copy of a stack into a node of a store. */
#pragma once

#include "sampler/site_frames.h"
#include "sampler/stack_copy.h"

typedef struct Stacks Stacks;

Stacks *stacks_new(int depth, bool keeps_native_frames);
void stacks_free(Stacks *stacks);

/* Must follow a fold. */
void stacks_forget_frames(Stacks *stacks);

/* A node, NO_ROOM or OWN_WORK. */
uint32_t stacks_find_node(Stacks *stacks, Store *store, const StackCopy *stack, MemoryKind memory);

/* After NO_ROOM: the innermost line alone under (other), or else (other) itself. */
uint32_t stacks_fallback_node(Stacks *stacks, Store *store, MemoryKind memory);
