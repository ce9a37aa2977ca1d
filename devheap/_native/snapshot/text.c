#include "snapshot/text.h"

enum { NODE_FIELDS = 6, LONGEST_ITEM = 4096, COUNT_UNIT = 256 };

/* The types follow the enums in graph.h. */
static const char META[] =
    "{\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\",\"trace_node_id\"],"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\","
    "\"number\",\"native\",\"synthetic\",\"int\",\"float\"],"
    "\"string\",\"number\",\"number\",\"number\",\"number\"],"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\","
    "\"weak\"],\"string_or_number\",\"node\"],"
    "\"trace_function_info_fields\":[\"function_id\",\"name\",\"script_name\",\"script_id\","
    "\"line\",\"column\"],"
    "\"trace_node_fields\":[\"id\",\"function_info_index\",\"count\",\"size\",\"children\"],"
    "\"sample_fields\":[\"timestamp_us\",\"last_assigned_id\"],"
    "\"location_fields\":[\"object_index\",\"script_id\",\"line\",\"column\"]}";

/* Writes one item of a part, and gives the end of its text; NULL past the last item. */
typedef char *ItemWriter(char *text, const Snapshot *snapshot, size_t index);

static char *write_row(char *text, size_t index, const uint64_t *fields, size_t count)
{
    for (size_t field = 0; field < count; field++) {
        char digits[20];
        int length = 0;
        uint64_t rest = fields[field];
        do
            digits[length++] = (char)('0' + rest % 10);
        while (rest /= 10);
        if (index || field)
            *text++ = ',';
        while (length)
            *text++ = digits[--length];
    }
    *text++ = '\n';
    return text;
}

#define ROW(...)                                                                                   \
    write_row(text, index, (uint64_t[]){__VA_ARGS__},                                              \
              sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static char *write_header(char *text, const Snapshot *snapshot, size_t index)
{
    if (index)
        return NULL;
    text +=
        sprintf(text,
                "{\"snapshot\":{\"meta\":%s,\"node_count\":%zu,\"edge_count\":%zu,"
                "\"trace_function_count\":%zu,\"devheap\":{\"version\":1,\"series\":\"%016" PRIx64
                "\",\"sequence\":%" PRIu64 ",\"rss\":%" PRIu64 ",\"has_native_memory\":%s",
                META, snapshot->graph.nodes.count, snapshot->graph.edges.count,
                snapshot->traces.function_count, snapshot->series, snapshot->sequence,
                snapshot->rss, snapshot->has_native_memory ? "true" : "false");
    if (snapshot->interval)
        text += sprintf(text, ",\"interval\":%" PRIu64 ",\"live\":%" PRIu64, snapshot->interval,
                        snapshot->allocations.live);
    if (snapshot->start_date)
        text += sprintf(text, ",\"peak\":%" PRIu64 ",\"started\":%" PRIu64, snapshot->peak,
                        snapshot->start_date / 1000000);
    return text;
}

static char *write_allocation(char *text, const Snapshot *snapshot, size_t index)
{
    if (index == snapshot->allocations.rows.count)
        return NULL;
    Allocation row = snapshot->allocations.rows.items[index];
    return ROW(row.node, row.stack + 1, row.bytes, (row.count + COUNT_UNIT / 2) / COUNT_UNIT);
}

static char *write_about(char *text, const Snapshot *snapshot, size_t index)
{
    return index ? NULL : text + sprintf(text, "%s", snapshot->about);
}

#define FACT_WRITER(name, kind)                                                                    \
    static char *name(char *text, const Snapshot *snapshot, size_t index)                          \
    {                                                                                              \
        const Facts *facts = &snapshot->facts;                                                     \
        return index < facts->tables[kind].count ? ROW(facts->tables[kind].items[index]) - 1       \
                                                 : NULL;                                           \
    }

FACT_WRITER(write_bounds, FACT_BOUNDS)
FACT_WRITER(write_frames, FACT_FRAMES)
FACT_WRITER(write_sources, FACT_SOURCES)
FACT_WRITER(write_names, FACT_NAMES)
FACT_WRITER(write_instructions, FACT_INSTRUCTIONS)
FACT_WRITER(write_views, FACT_VIEWS)
FACT_WRITER(write_pinned, FACT_PINNED)
FACT_WRITER(write_disputes, FACT_DISPUTES)
FACT_WRITER(write_orphans, FACT_ORPHANS)

static char *write_node(char *text, const Snapshot *snapshot, size_t index)
{
    if (index == snapshot->graph.nodes.count)
        return NULL;
    GraphNode node = snapshot->graph.nodes.items[index];
    return ROW(node.type, node.name, node.id, node.size, node.edge_count,
               node.is_sampled ? node.stack + 1 : 0);
}

static char *write_edge(char *text, const Snapshot *snapshot, size_t index)
{
    if (index == snapshot->graph.edges.count)
        return NULL;
    GraphEdge edge = snapshot->graph.edges.items[index];
    return ROW(edge.type, edge.name, (uint64_t)edge.target * NODE_FIELDS);
}

static char *write_tick(char *text, const Snapshot *snapshot, size_t index)
{
    if (index == snapshot->ticks.count)
        return NULL;
    return ROW(snapshot->ticks.items[index].time, snapshot->ticks.items[index].last_id);
}

/* For what is JSON already, an item is a stretch of it. */
static char *write_stretch(char *text, const char *json, size_t size, size_t index)
{
    size_t start = index * LONGEST_ITEM;
    return start < size ? mempcpy(text, json + start, Py_MIN(size - start, LONGEST_ITEM)) : NULL;
}

static char *write_functions(char *text, const Snapshot *snapshot, size_t index)
{
    return write_stretch(text, snapshot->traces.functions.items, snapshot->traces.functions.count,
                         index);
}

static char *write_tree(char *text, const Snapshot *snapshot, size_t index)
{
    return write_stretch(text, snapshot->traces.tree.items, snapshot->traces.tree.count, index);
}

static char *write_strings(char *text, const Snapshot *snapshot, size_t index)
{
    const StringTable *strings = &snapshot->graph.strings; /* without the first one's comma */
    return write_stretch(text, strings->text.items + 1, strings->text.count - 1, index);
}

/* DevTools scans the text for the keys, so they must come in this order. */
static const struct {
    ItemWriter *write_item;
    const char *after;
} PARTS[] = {
    {write_header, ""},
    {write_about, ",\"allocations\":["},
    {write_allocation, "],\"bounds\":["},
    {write_bounds, "],\n\"frames\":["},
    {write_frames, "],\n\"sources\":["},
    {write_sources, "],\n\"names\":["},
    {write_names, "],\n\"instructions\":["},
    {write_instructions, "],\n\"views\":["},
    {write_views, "],\n\"pinned\":["},
    {write_pinned, "],\n\"disputes\":["},
    {write_disputes, "],\n\"orphans\":["},
    {write_orphans, "]}},\n\"nodes\":["},
    {write_node, "],\n\"edges\":["},
    {write_edge, "],\n\"trace_function_infos\":["},
    {write_functions, "],\n\"trace_tree\":["},
    {write_tree, "],\n\"samples\":["},
    {write_tick, "],\n\"locations\":[],\n\"strings\":["},
    {write_strings, "]}\n"},
};

size_t next_text(const Snapshot *snapshot, TextCursor *cursor, char piece[TEXT_PIECE_SIZE])
{
    char *text = piece;
    while (cursor->part < Py_ARRAY_LENGTH(PARTS) && text + LONGEST_ITEM < piece + TEXT_PIECE_SIZE) {
        char *end = PARTS[cursor->part].write_item(text, snapshot, cursor->item++);
        const char *after = PARTS[cursor->part].after;
        text = end ? end : strcpy(text, after) + strlen(after);
        if (end == NULL)
            *cursor = (TextCursor){cursor->part + 1, 0};
    }
    return (size_t)(text - piece);
}
