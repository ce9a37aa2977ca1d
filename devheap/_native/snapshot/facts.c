#include "snapshot/facts.h"

#include "cpython/bytecode.h"
#include "cpython/objects.h"
#include "cpython/proofs.h"
#include "snapshot/label.h"

enum { LARGE_OBJECT = 4096, LARGE_BUFFER = 1 << 20, MOST_LEAKED_REFERENCES = 1 << 20 };

void facts_add_row(Facts *facts, Graph *graph, FactKind kind, const uint64_t *row, size_t width)
{
    for (size_t index = 0; index < width; index++)
        graph->out_of_memory |= !LIST_APPEND(facts->tables[kind], row[index]);
}

static uint32_t add_string(Graph *graph, PyObject *string)
{
    Label label;
    label_start(&label, LONGEST_PLACE);
    label_add_str(&label, string);
    return string_table_add(&graph->strings, label.text, label.length);
}

static bool is_own(PyObject *file, PyObject *libraries)
{
    if (file == NULL || !PyUnicode_Check(file))
        return false;
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(libraries); index++)
        if (PyUnicode_Tailmatch(file, PyTuple_GET_ITEM(libraries, index), 0, PY_SSIZE_T_MAX, -1))
            return false;
    return true;
}

static void note_source(Facts *facts, Graph *graph, uint32_t node, PyObject *object,
                        PyObject *libraries)
{
    if (PyCode_Check(object) && is_own(((PyCodeObject *)object)->co_filename, libraries)) {
        PyCodeObject *code = (PyCodeObject *)object;
        ADD_FACT(facts, graph, FACT_SOURCES, node, add_string(graph, code->co_filename),
                 Py_MAX(code->co_firstlineno, 0));
        for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(code->co_names); index++)
            ADD_FACT(facts, graph, FACT_NAMES, node,
                     add_string(graph, PyTuple_GET_ITEM(code->co_names, index)));
    } else if (PyModule_Check(object)) {
        PyObject *file = find_by_name(instance_dict(object), "__file__");
        PyObject *name = find_by_name(instance_dict(object), "__name__");
        if (is_own(file, libraries))
            ADD_FACT(facts, graph, FACT_SOURCES, node, add_string(graph, file), 0);
        else if (file == NULL && name && is_text(name, "__main__"))
            ADD_FACT(facts, graph, FACT_SOURCES, node, graph_add_name(graph, ""), 0);
    }
}

static void note_references(Facts *facts, Graph *graph, uint32_t node, PyObject *object)
{
    GraphNode *found = &graph->nodes.items[node];
    size_t count = reference_count(object);
    if ((found->type != NODE_OBJECT && found->size < LARGE_OBJECT) || count > UINT8_MAX ||
        PyType_Check(object) || PyModule_Check(object) || graph->first_stray)
        return;
    if (!LIST_RESERVE(facts->references, node + 1 - facts->references.count)) {
        graph->out_of_memory = true;
        return;
    }
    facts->references.count = node + 1;
    facts->references.items[node] = (uint8_t)count;
}

void facts_note_object(Facts *facts, Graph *graph, uint32_t node, PyObject *object,
                       PyObject *libraries)
{
    note_references(facts, graph, node, object);
    if (graph->nodes.items[node].edge_count == 0)
        return;
    note_source(facts, graph, node, object, libraries);
    Py_ssize_t most_items = container_bound(object);
    if (most_items >= 0)
        ADD_FACT(facts, graph, FACT_BOUNDS, node, (uint64_t)most_items);
    View view = view_of(object);
    uint32_t base = view.base_size >= LARGE_BUFFER ? graph_find(graph, view.base) : NO_NODE;
    if (base < LEFT_OUT)
        ADD_FACT(facts, graph, FACT_VIEWS, node, base, view.size);
}

typedef struct {
    Facts *facts;
    Graph *graph;
    PyCodeObject *code;
    uint32_t node;
} Listing;

static void add_instruction(void *context, const Instruction *instruction)
{
    Listing *listing = context;
    int last = instruction->action == ACTION_HANDLER
                   ? instruction->end
                   : PyCode_Addr2Line(listing->code, instruction->offset);
    uint64_t operand = instruction->name ? add_string(listing->graph, instruction->name)
                                         : (uint64_t)Py_MAX(instruction->target, 0);
    ADD_FACT(listing->facts, listing->graph, FACT_INSTRUCTIONS, listing->node, instruction->offset,
             instruction->action, operand, Py_MAX(last, 0));
}

void facts_note_frame(Facts *facts, Graph *graph, uint32_t node, PyCodeObject *code, int offset,
                      PyObject *libraries)
{
    Listing listing = {facts, graph, code, graph_find(graph, code)};
    if (listing.node >= LEFT_OUT)
        return;
    int line = PyCode_Addr2Line(code, offset);
    ADD_FACT(facts, graph, FACT_FRAMES, node, listing.node, add_string(graph, code->co_filename),
             offset, Py_MAX(line, 0));
    GraphNode *code_node = &graph->nodes.items[listing.node];
    if (code_node->is_listed || !proven.bytecode || !is_own(code->co_filename, libraries))
        return;
    code_node->is_listed = true;
    size_t before = facts->tables[FACT_INSTRUCTIONS].count;
    if (!visit_instructions(code, add_instruction, &listing))
        facts->tables[FACT_INSTRUCTIONS].count = before;
}

void facts_find_pinned(Facts *facts, Graph *graph)
{
    uint8_t *references = facts->references.items;
    for (size_t index = 0; index < graph->edges.count; index++) {
        GraphEdge edge = graph->edges.items[index];
        if (edge.type != EDGE_WEAK && edge.target < facts->references.count)
            references[edge.target] -= references[edge.target] > 0;
    }
    for (uint32_t *node = facts->repeats.items; node < facts->repeats.items + facts->repeats.count;
         node++)
        if (*node < facts->references.count)
            references[*node] -= references[*node] > 0;
    for (size_t node = 0; node < facts->references.count; node++)
        if (references[node])
            ADD_FACT(facts, graph, FACT_PINNED, node);
    LIST_CLEAR(facts->references);
}

static bool is_class(const Graph *graph, uint32_t node, const void *address)
{
    if (node >= LEFT_OUT || graph->nodes.items[node].address != address ||
        graph->nodes.items[node].type != NODE_OBJECT)
        return false;
    size_t length;
    const char *name = string_table_get(&graph->strings, graph->nodes.items[node].name, &length);
    return length > 7 && memcmp(name, "<class ", 7) == 0;
}

/* An object lies behind up to two headers, and begins with a small count and a class. */
void facts_note_orphan(Facts *facts, Graph *graph, void *block, size_t size, uint32_t stack,
                       uint64_t bytes)
{
    for (size_t offset = 0; offset <= 32 && offset + sizeof(PyObject) <= size; offset += 16) {
        PyObject *object = (PyObject *)((char *)block + offset);
        uint32_t class = graph_find(graph, object->ob_type);
        uint64_t references = (uint64_t)Py_REFCNT(object);
        if (references && references < MOST_LEAKED_REFERENCES &&
            is_class(graph, class, object->ob_type) && graph_find(graph, object) == NO_NODE) {
            ADD_FACT(facts, graph, FACT_ORPHANS, class, stack + 1, references, bytes);
            return;
        }
    }
}

void facts_free(Facts *facts)
{
    for (FactKind kind = 0; kind < FACT_COUNT; kind++)
        LIST_CLEAR(facts->tables[kind]);
    LIST_CLEAR(facts->repeats);
    LIST_CLEAR(facts->references);
}
