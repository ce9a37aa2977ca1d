#include "snapshot/strays.h"

enum { REACHED = 1, HELD = 2 };

typedef struct {
    Graph *graph;
    uint32_t first;
    size_t *first_edges;
    uint8_t *marks;
    uint32_t *pending;
} Strays;

static void mark_reach(Strays *strays, uint32_t seed)
{
    size_t count = 0;
    strays->marks[seed] |= REACHED;
    strays->pending[count++] = seed;
    while (count) {
        uint32_t stray = strays->pending[--count];
        for (size_t at = strays->first_edges[stray]; at < strays->first_edges[stray + 1]; at++) {
            GraphEdge edge = strays->graph->edges.items[at];
            if (edge.type == EDGE_WEAK || edge.target < strays->first)
                continue;
            uint32_t target = edge.target - strays->first;
            if (!(strays->marks[target] & REACHED))
                strays->pending[count++] = target;
            strays->marks[target] |= REACHED | HELD;
        }
    }
}

static void add_group(Strays *strays, const char *name, const uint32_t *seeds, size_t count,
                      uint8_t held)
{
    Graph *graph = strays->graph;
    uint32_t text = graph_add_name(graph, name);
    uint32_t group = graph_add_node(graph, (void *)name, NODE_SYNTHETIC, text);
    for (size_t index = 0, added = 0; index < count; index++)
        if (seeds[index] != NO_NODE && (strays->marks[seeds[index] - strays->first] & HELD) == held)
            graph_add_edge(graph, group, EDGE_ELEMENT, added++, seeds[index]);
    graph_insert_edge(graph, 0, EDGE_INTERNAL, text, group);
}

void adopt_strays(Graph *graph, uint32_t *seeds, size_t seed_count)
{
    if (seed_count == 0 || graph_failed(graph))
        return;
    size_t count = graph->nodes.count - seeds[0];
    Strays strays = {graph, seeds[0], malloc((count + 1) * sizeof(size_t)), calloc(count, 1),
                     malloc(count * sizeof(uint32_t))};
    if (strays.first_edges && strays.marks && strays.pending) {
        strays.first_edges[count] = graph->edges.count;
        for (size_t stray = count; stray--;)
            strays.first_edges[stray] =
                strays.first_edges[stray + 1] - graph->nodes.items[strays.first + stray].edge_count;
        /* No seed reaches a later one, so going backwards drops every seed that is not needed. */
        for (size_t index = seed_count; index--;) {
            if (strays.marks[seeds[index] - strays.first] & REACHED)
                seeds[index] = NO_NODE;
            else
                mark_reach(&strays, seeds[index] - strays.first);
        }
        add_group(&strays, "(held by C code)", seeds, seed_count, 0);
        add_group(&strays, "(cycles with no root)", seeds, seed_count, HELD);
    } else
        graph->out_of_memory = true;
    free(strays.first_edges);
    free(strays.marks);
    free(strays.pending);
}
