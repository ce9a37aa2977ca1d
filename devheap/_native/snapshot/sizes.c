#include "snapshot/sizes.h"

#include "cpython/objects.h"

static const uint64_t LARGEST_SIZE = UINT32_MAX;
enum { MOST_PIECES = 1 << 12 };

void defer_size(PendingSizes *pending, Graph *graph, uint32_t node, PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    size_t slot = (uintptr_t)type % SIZE_METHOD_CACHE;
    if (pending->methods[slot].type != type) {
        pending->methods[slot].type = type;
        pending->methods[slot].method = size_method(type);
    }
    PyCFunction method = pending->methods[slot].method;
    if (method == NULL)
        return;
    if (!LIST_APPEND(pending->questions, (SizeQuestion){object, method, object_size(object), node}))
        graph->out_of_memory = true;
    else if (pending->keeps_references)
        Py_INCREF(object);
}

static void split(Graph *graph, uint32_t whole)
{
    GraphNode node = graph->nodes.items[whole];
    uint32_t name = node.type == NODE_STRING ? graph_add_name(graph, "str") : node.name;
    uint32_t edge_name = graph_add_name(graph, "(continued)");
    uint64_t rest = node.size - LARGEST_SIZE;
    graph->nodes.items[whole].size = LARGEST_SIZE;
    for (uint64_t number = 1; rest && number <= MOST_PIECES; number++) {
        /* An address that no object has, and that is the same in the next snapshot. */
        void *address = (void *)(uintptr_t)((uintptr_t)node.address | number << 50 | 1);
        uint32_t piece = graph_add_node(graph, address, NODE_NATIVE, name);
        if (piece == LEFT_OUT)
            return;
        graph->nodes.items[piece].size = Py_MIN(rest, LARGEST_SIZE);
        graph->nodes.items[piece].is_newborn = node.is_newborn;
        rest -= graph->nodes.items[piece].size;
        graph_add_late_edge(graph, whole, EDGE_INTERNAL, edge_name, piece);
        for (size_t index = 0; node.is_sampled && index < graph->samples.count; index++)
            if (graph->samples.items[index].node == whole) {
                GraphSample sample = graph->samples.items[index];
                sample.node = piece;
                graph->nodes.items[piece].is_sampled = LIST_APPEND(graph->samples, sample);
            }
    }
}

void settle_sizes(PendingSizes *pending, Graph *graph)
{
    for (size_t index = 0; index < pending->questions.count; index++) {
        SizeQuestion asked = pending->questions.items[index];
        GraphNode *node = &graph->nodes.items[asked.node];
        node->size = node->size - asked.guessed + object_reported_size(asked.object, asked.method);
    }
}

void release_size_questions(PendingSizes *pending)
{
    for (size_t index = 0; index < pending->questions.count; index++)
        Py_DECREF(pending->questions.items[index].object);
    LIST_CLEAR(pending->questions);
}

void split_huge_nodes(Graph *graph)
{
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        if (graph->nodes.items[node].size > LARGEST_SIZE)
            split(graph, node);
}
