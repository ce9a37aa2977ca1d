#include "snapshot/label.h"

#include "snapshot/traces.h"

enum { LONGEST_ROW = 128, COUNT_UNIT = 256 };

__attribute__((format(printf, 3, 4))) static void append(Graph *graph, Text *text,
                                                         const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (LIST_RESERVE(*text, LONGEST_ROW))
        text->count += (size_t)vsnprintf(text->items + text->count, LONGEST_ROW, format, values);
    else
        graph->out_of_memory = true;
    va_end(values);
}

static size_t text_size(const Store *store, uint32_t at)
{
    return (uint8_t)store->text[at] + 256 * (size_t)(uint8_t)store->text[at + 1];
}

static uint32_t add_text(Graph *graph, const Store *store, uint32_t at)
{
    Label label;
    label_start(&label, LONGEST_PLACE);
    label_add_bytes(&label, store->text + at + 2, text_size(store, at));
    return string_table_add(&graph->strings, label.text, label.length);
}

/* As `script_id` in devheap/model/frames.py, which uses CRC-32. */
static uint32_t script_id(const Store *store, uint32_t at)
{
    uint32_t sum = UINT32_MAX;
    size_t size = text_size(store, at);
    for (size_t index = 0; index < size; index++) {
        sum ^= (uint8_t)store->text[at + 2 + index];
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1 ? 0xEDB88320 : 0);
    }
    return size ? ~sum % INT32_MAX + 1 : 0;
}

static void write_function(Traces *traces, Graph *graph, const Store *store, Frame frame)
{
    size_t number = traces->function_count++;
    bool has_place = frame.kind != FRAME_SYNTHETIC;
    uint32_t name = add_text(graph, store, frame.name);
    uint32_t file = has_place ? add_text(graph, store, frame.file) : graph_add_name(graph, "");
    append(graph, &traces->functions, "%s%zu,%u,%u,%u,%d,%d\n", number ? "," : "", number, name,
           file, has_place ? script_id(store, frame.file) : 0,
           has_place ? Py_MAX(frame.line, 1) : 0, has_place);
}

/* Only those in the tree, whose nodes get the new numbers. The rest come from our own stacks. */
static void write_functions(Traces *traces, Graph *graph, Store *store)
{
    uint32_t *places = scratch_new(store->used[FRAMES], sizeof *places); /* number + 1 */
    graph->out_of_memory |= places == NULL;
    for (Node *node = store->nodes; places && node < store->nodes + store->used[NODES]; node++) {
        if (places[node->frame] == 0) {
            write_function(traces, graph, store, store->frames[node->frame]);
            places[node->frame] = (uint32_t)traces->function_count;
        }
        node->frame = places[node->frame] - 1;
    }
    scratch_free(places);
}

static void write_tree(Traces *traces, Graph *graph, const Store *store)
{
    uint32_t count = store->used[NODES];
    uint32_t *first_child = scratch_new(count, 2 * sizeof(uint32_t));
    if (first_child == NULL) {
        graph->out_of_memory = true;
        return;
    }
    uint32_t *next_sibling = first_child + count;
    for (uint32_t at = count - 1; at > NODE_ROOT; at--) {
        next_sibling[at] = first_child[store->nodes[at].parent];
        first_child[store->nodes[at].parent] = at;
    }
    uint32_t at = NODE_ROOT;
    do {
        const Node *node = &store->nodes[at];
        append(graph, &traces->tree, "%u,%u,%" PRIu64 ",%" PRIu64 ",[", at + 1, node->frame,
               (node->allocated.count + COUNT_UNIT / 2) / COUNT_UNIT, node->allocated.bytes);
        if (first_child[at]) {
            at = first_child[at];
            continue;
        }
        for (; at != NODE_ROOT && next_sibling[at] == 0; at = store->nodes[at].parent)
            append(graph, &traces->tree, "]");
        at = next_sibling[at];
        append(graph, &traces->tree, at ? "]," : "]");
    } while (at != NODE_ROOT);
    scratch_free(first_child);
}

void write_traces(Traces *traces, Graph *graph, Header *store_copy)
{
    Store store = store_of_image(store_copy);
    write_functions(traces, graph, &store);
    write_tree(traces, graph, &store);
}

void traces_free(Traces *traces)
{
    LIST_CLEAR(traces->functions);
    LIST_CLEAR(traces->tree);
}
