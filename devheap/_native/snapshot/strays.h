/* Strays are the objects that no module or thread reaches. Reference counts tell why each is still
 * alive, by the collector's own reasoning, without running it. */
#pragma once

#include <Python.h>

#include "snapshot/graph.h"
#include "snapshot/spans.h"

typedef struct {
    uint32_t references;        /* Its reference count. */
    uint32_t seen_by_collector; /* How many of those the collector is shown. */
    uint32_t edges;             /* How many the graph has. */
    uint32_t pointers;          /* How often its address is in memory. */
    uint16_t is_tracked : 1, is_frozen : 1;
    uint16_t has_hidden_holder : 1, is_in_variable : 1; /* The second is a C variable. */
    uint16_t hides_references : 1, is_kept_by_block : 1, is_named_root : 1;
    uint8_t marks;
} Stray;

/* An object that the interpreter holds. Roots of one kind follow each other, and share a name. */
typedef struct {
    const char *name;
    uintptr_t complement; /* Of its address. The address itself would pass for a pointer to it. */
} NamedRoot;

/* Start it zeroed. `all` has the nodes from the graph's `first_stray` on. */
typedef struct {
    LIST(Stray) all;
    LIST(NamedRoot) roots;
} Strays;

/* Before the walk. `signal_handlers` is a tuple of addresses. */
void strays_find_roots(Strays *strays, Graph *graph, PyObject *signal_handlers);

/* During the walk: for each object, and then for each that the collector tracks. */
void strays_note_object(Strays *strays, Graph *graph, uint32_t node, PyObject *object);
void strays_note_tracked(Strays *strays, Graph *graph, PyObject *object, bool is_frozen);

/* After the walk. */
void strays_count_edges(Strays *strays, Graph *graph);

/* Then: the holder's native memory has the target's address. If the target has a reference that
 * nothing else explains, this must be it, and becomes an edge. */
void strays_note_pointer(Strays *strays, Graph *graph, uint32_t holder, uint32_t target);

/* The same if the address is in one of the target's own blocks, to which the holder points. Any
 * number of holders can share that one reference. */
void strays_note_keeper(Strays *strays, Graph *graph, uint32_t holder, uint32_t target);

/* Last: hangs them under the root, in a group for each cause, and frees `strays`. */
void adopt_strays(Strays *strays, Graph *graph, const Spans *spans);
