#include "snapshot/text.h"

static char *write_row(char *text, const uint32_t *fields, int count)
{
    for (int index = 0; index < count; index++) {
        char digits[10];
        int length = 0;
        uint32_t rest = fields[index];
        do
            digits[length++] = (char)('0' + rest % 10);
        while (rest /= 10);
        *text++ = ',';
        while (length)
            *text++ = digits[--length];
    }
    *text++ = '\n';
    return text;
}

char *write_nodes(char *text, const Graph *graph, size_t start, size_t stop)
{
    for (size_t index = start; index < stop; index++) {
        GraphNode node = graph->nodes.items[index];
        uint32_t trace = node.is_sampled ? node.stack + 1 : 0;
        uint32_t row[] = {node.type, node.name, node.id, (uint32_t)node.size, node.edge_count, trace};
        text = write_row(text, row, NODE_FIELDS);
    }
    return text;
}

char *write_edges(char *text, const Graph *graph, size_t start, size_t stop)
{
    for (size_t index = start; index < stop; index++) {
        GraphEdge edge = graph->edges.items[index];
        uint32_t row[] = {edge.type, edge.name, edge.target * NODE_FIELDS};
        text = write_row(text, row, EDGE_FIELDS);
    }
    return text;
}
