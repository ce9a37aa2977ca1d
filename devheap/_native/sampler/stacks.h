/* Turns the calling thread's Python stack into a node of a store. */
#pragma once

#include "cpython/stack.h"
#include "sampler/store.h"

/* The stack is devheap's own, and must not be recorded. */
#define OWN_STACK (NO_ROOM - 1)

typedef struct Stacks Stacks;

Stacks *stacks_new(int depth);
void stacks_free(Stacks *stacks);

/* Must follow any change of store. */
void stacks_forget_frames(Stacks *stacks);

/* A node, NO_ROOM or OWN_STACK. */
uint32_t stacks_find_node(Stacks *stacks, Store *store);

/* After NO_ROOM: the innermost line alone under (other), or else (other) itself. */
uint32_t stacks_fallback_node(Stacks *stacks, Store *store);
