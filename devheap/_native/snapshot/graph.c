#include "snapshot/graph.h"

/* A slot is 0, a node's index + 1, or an alias's index with this bit. */
#define ALIAS_BIT 0x80000000u

static size_t first_slot(const Graph *graph, const void *address)
{
    return ((uintptr_t)address >> 3) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - graph->slot_bits);
}

static size_t next_slot(const Graph *graph, size_t slot)
{
    return (slot + 1) & (((size_t)1 << graph->slot_bits) - 1);
}

static void place(Graph *graph, const void *address, uint32_t entry)
{
    size_t slot = first_slot(graph, address);
    while (graph->slots[slot])
        slot = next_slot(graph, slot);
    graph->slots[slot] = entry;
}

static bool make_room(Graph *graph)
{
    size_t used = graph->nodes.count + graph->aliases.count;
    if (graph_failed(graph) || used >= LARGEST_INDEX ||
        graph->strings.starts.count >= LARGEST_INDEX)
        return false;
    if (graph->slots && used * 8 < (size_t)5 << graph->slot_bits)
        return true;
    scratch_free(graph->slots);
    graph->slot_bits = graph->slot_bits ? graph->slot_bits + 1 : 16;
    if ((graph->slots = scratch_new((size_t)1 << graph->slot_bits, sizeof *graph->slots)) == NULL)
        return false;
    for (uint32_t index = 0; index < graph->nodes.count; index++)
        place(graph, graph->nodes.items[index].address, index + 1);
    for (uint32_t index = 0; index < graph->aliases.count; index++)
        place(graph, graph->aliases.items[index].address, index | ALIAS_BIT);
    return true;
}

uint32_t graph_find(const Graph *graph, const void *address)
{
    if (graph->slots == NULL)
        return NO_NODE;
    uint32_t entry;
    for (size_t slot = first_slot(graph, address); (entry = graph->slots[slot]);
         slot = next_slot(graph, slot)) {
        if (entry & ALIAS_BIT) {
            const GraphAlias *alias = &graph->aliases.items[entry & ~ALIAS_BIT];
            if (alias->address == address)
                return alias->node;
        } else if (graph->nodes.items[entry - 1].address == address)
            return entry - 1;
    }
    return NO_NODE;
}

uint32_t graph_add_node(Graph *graph, void *address, NodeType type, uint32_t name)
{
    GraphNode node = {.address = address, .type = type, .name = name};
    if (!make_room(graph) || !LIST_APPEND(graph->nodes, node)) {
        graph->out_of_memory = true;
        return LEFT_OUT;
    }
    place(graph, address, (uint32_t)graph->nodes.count);
    return (uint32_t)graph->nodes.count - 1;
}

void graph_add_alias(Graph *graph, void *address, uint32_t node)
{
    if (make_room(graph) && LIST_APPEND(graph->aliases, (GraphAlias){address, node}))
        place(graph, address, (uint32_t)(graph->aliases.count - 1) | ALIAS_BIT);
    else
        graph->out_of_memory = true;
}

void graph_add_edge(Graph *graph, uint32_t owner, EdgeType type, size_t name, uint32_t target)
{
    GraphEdge edge = {name < LARGEST_INDEX ? name : LARGEST_INDEX, type, target};
    if (!graph_failed(graph) && graph->edges.count < UINT32_MAX && LIST_APPEND(graph->edges, edge))
        graph->nodes.items[owner].edge_count++;
    else
        graph->out_of_memory = true;
}

void graph_add_late_edge(Graph *graph, uint32_t owner, EdgeType type, size_t name, uint32_t target)
{
    graph->out_of_memory |=
        !LIST_APPEND(graph->late_edges, (LateEdge){owner, {name, type, target}});
}

void graph_place_late_edges(Graph *graph)
{
    LateEdge *late = graph->late_edges.items;
    size_t left = graph->late_edges.count, end = graph->edges.count;
    if (graph_failed(graph) || !scratch_sort(late, left, sizeof *late) ||
        !LIST_RESERVE(graph->edges, left)) {
        graph->out_of_memory = true;
        left = 0;
    }
    GraphEdge *edges = graph->edges.items;
    graph->edges.count += left;
    for (size_t index = graph->nodes.count; left && index--;) {
        GraphNode *node = &graph->nodes.items[index];
        size_t own = node->edge_count;
        for (; left && late[left - 1].owner == index; left--, node->edge_count++)
            edges[end + left - 1] = late[left - 1].edge;
        end -= own;
        memmove(edges + end + left, edges + end, own * sizeof *edges);
    }
    LIST_CLEAR(graph->late_edges);
}

void graph_drop_loose_edges(Graph *graph)
{
    GraphEdge *next = graph->edges.items;
    graph->edges.count = 0;
    for (size_t index = 0; index < graph->nodes.count; index++) {
        GraphNode *node = &graph->nodes.items[index];
        for (uint32_t left = node->edge_count; left; left--, next++) {
            if (next->target < LEFT_OUT)
                graph->edges.items[graph->edges.count++] = *next;
            else
                node->edge_count--;
        }
    }
}

uint32_t graph_add_name(Graph *graph, const char *ascii)
{
    return string_table_add(&graph->strings, ascii, strlen(ascii));
}

void graph_seal(Graph *graph)
{
    scratch_free(graph->slots);
    graph->slots = NULL;
    LIST_CLEAR(graph->aliases);
    string_table_seal(&graph->strings);
}

void graph_free(Graph *graph)
{
    graph_seal(graph);
    LIST_CLEAR(graph->nodes);
    LIST_CLEAR(graph->edges);
    LIST_CLEAR(graph->late_edges);
    LIST_CLEAR(graph->samples);
    string_table_free(&graph->strings);
}
