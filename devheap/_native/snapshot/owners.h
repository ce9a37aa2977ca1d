/* Gives native memory to the objects that own it.
 *
 * Any word in an extension's object, or in a block that it leads to, may be a pointer. All objects
 * spread over the blocks at once, one pointer at a time, and a block goes to whichever gets there
 * first. So a stale word, left over from a block's earlier use, seldom wins against a real one.
 * Blocks that point to each other are taken in one step. Words in places where stale ones are
 * common come last. Objects that arrive together share the block. */
#pragma once

#include <Python.h>

#include "snapshot/facts.h"
#include "snapshot/graph.h"
#include "snapshot/spans.h"
#include "snapshot/strays.h"

/* Memory that one object holds, or that several share. It becomes a node. */
typedef struct {
    uint64_t size;
    uint64_t owner_size; /* Before the owner's `__sizeof__` was asked. */
    uint64_t disputed; /* The most that lies behind one block to which another object leads too. */
    uint64_t shared_span; /* The address at which the sharing begins, or 0. */
    uint32_t owner;       /* The first to arrive. */
    uint32_t parent, last_sharer;
    uint32_t node;
    bool leads_to_shared;
} Holding;

typedef struct {
    uint64_t word;
    uint32_t owner;
} Field;

typedef struct {
    uint32_t sharer, shared; /* Holdings. In this order, so that they sort by the second. */
} Share;

/* Start it zeroed, and open its spans. */
typedef struct {
    Spans spans;
    LIST(Field) fields;
    LIST(Holding) holdings;
    LIST(Share) shares;
} Owners;

/* During the walk, once the object has its edges. */
void owners_note(Owners *owners, Graph *graph, uint32_t node, PyObject *object);

/* After the walk. It tells `strays` of each pointer to an object that it comes across. */
void owners_search(Owners *owners, Graph *graph, Strays *strays, uint64_t interval);

/* Once the objects' own sizes are settled. */
void owners_add_nodes(Owners *owners, Graph *graph, Facts *facts);

/* From then on: the node whose size includes this block, or 0. */
uint32_t owner_of_block(const Owners *owners, uintptr_t block);
void owners_free(Owners *owners);
