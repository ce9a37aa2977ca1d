/* A snapshot in compact tables: 32 bytes for a node and 8 for an edge. Once it is finished it
 * refers to no Python object, so it can be written while the program runs on. */
#pragma once

#include "snapshot/list.h"
#include "snapshot/string_table.h"

#include <stdint.h>

/* Both follow the lists in text.c. */
typedef enum {
    NODE_STRING = 2,
    NODE_OBJECT,
    NODE_CODE,
    NODE_CLOSURE,
    NODE_NATIVE = 8,
    NODE_SYNTHETIC,
    NODE_INT, /* DevTools gives a type that it does not know a row of that name. */
    NODE_FLOAT,
} NodeType;
typedef enum {
    EDGE_CONTEXT,
    EDGE_ELEMENT,
    EDGE_PROPERTY,
    EDGE_INTERNAL,
    EDGE_HIDDEN,
    EDGE_SHORTCUT,
    EDGE_WEAK,
} EdgeType;

enum { LARGEST_INDEX = (1 << 29) - 1 }; /* of a node, a string or an item */
#define NO_NODE UINT32_MAX              /* not in the graph */
#define LEFT_OUT (UINT32_MAX - 1)       /* met, and kept out of the graph */

typedef struct {
    void *address;
    uint64_t size : 56, type : 4;
    uint64_t is_object : 1;  /* else a thread, a frame, native memory or a grouping of ours */
    uint64_t is_newborn : 1; /* its block was freed since the last snapshot */
    uint64_t is_sampled : 1;
    uint64_t is_listed : 1; /* a code object whose instructions are among the facts */
    uint32_t name;
    uint32_t edge_count; /* Edges are grouped by owner, in node order. */
    union {
        uint32_t last_holder; /* during the walk */
        uint32_t id;
    };
    union {
        uint32_t fingerprint; /* until ids are given */
        uint32_t stack;       /* the recorder's node, if `is_sampled` */
    };
} GraphNode;

typedef struct {
    uint32_t name : 29, type : 3;
    uint32_t target;
} GraphEdge;

typedef struct {
    uint64_t owner;
    GraphEdge edge;
} LateEdge;

/* An address that stands for another's node, as a module's dict does, or for `LEFT_OUT`. */
typedef struct {
    void *address;
    uint32_t node;
} GraphAlias;

typedef struct {
    uint64_t ordinal;
    uint32_t node, stack;
} GraphSample;

typedef struct {
    LIST(GraphNode) nodes;
    LIST(GraphEdge) edges;
    LIST(LateEdge) late_edges;
    LIST(GraphSample) samples;
    uint32_t first_stray; /* No root reaches the nodes from here on; 0 until that is known. */
    StringTable strings;
    LIST(GraphAlias) aliases;
    uint32_t *slots; /* open addressing by address, over nodes and aliases */
    int slot_bits;
    bool out_of_memory; /* Sticky: all may go on being called, and the graph is then worthless. */
} Graph;

static inline bool graph_failed(const Graph *graph)
{
    return graph->out_of_memory || graph->strings.out_of_memory;
}

uint32_t graph_find(const Graph *graph, const void *address);

/* The address must be new. Gives `LEFT_OUT` when memory has run out. */
uint32_t graph_add_node(Graph *graph, void *address, NodeType type, uint32_t name);
void graph_add_alias(Graph *graph, void *address, uint32_t node);

/* `owner` must be the last node to have edges. */
void graph_add_edge(Graph *graph, uint32_t owner, EdgeType type, size_t name, uint32_t target);

/* The same for any owner. The edge is not among the others until it has been placed. */
void graph_add_late_edge(Graph *graph, uint32_t owner, EdgeType type, size_t name, uint32_t target);
void graph_place_late_edges(Graph *graph);

/* Removes the edges whose target is `NO_NODE` or `LEFT_OUT`. */
void graph_drop_loose_edges(Graph *graph);

uint32_t graph_add_name(Graph *graph, const char *ascii);

/* Frees what only finding and adding need. */
void graph_seal(Graph *graph);
void graph_free(Graph *graph);
