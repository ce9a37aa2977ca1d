#include "snapshot/walk.h"

#include "cpython/objects.h"
#include "cpython/tracked.h"
#include "snapshot/exclusion.h"
#include "snapshot/naming.h"

/* A node that is a thread, or one of its frames, and waits to be expanded. */
typedef struct {
    PyThreadState *thread;
    RunningFrame frame;
} Activity;

/* A weak edge, whose target is known only once the walk is over. */
typedef struct {
    size_t edge;
    void *target;
} WeakEdge;

typedef struct {
    ReferenceVisitor visitor;
    Graph *graph;
    const WalkOptions *options;
    PyObject *modules;
    uint32_t owner;          /* the node being expanded; all before it are done */
    uint32_t with_namespace; /* the last node whose dict, with values of its own, is part of it */
    bool ended, is_among_frozen;
    LIST(Activity) activities;
    size_t next_activity;
    LIST(WeakEdge) weak_edges;
    Label label;
} Walk;

static Label *new_label(Walk *walk)
{
    label_start(&walk->label, LONGEST_LABEL);
    return &walk->label;
}

static uint32_t finish_label(Walk *walk)
{
    return string_table_add(&walk->graph->strings, walk->label.text, walk->label.length);
}

static uint32_t name_of(Walk *walk, PyObject *string, const char *otherwise)
{
    string ? label_add_str(new_label(walk), string) : label_add_utf8(new_label(walk), otherwise);
    return finish_label(walk);
}

/* Spoils the label. */
static uint32_t node_of(Walk *walk, PyObject *object)
{
    uint32_t node = graph_find(walk->graph, object);
    if (node != NO_NODE || Py_TYPE(object) == NULL) /* a static type that is not ready */
        return node;
    NodeType type = name_object(new_label(walk), object, walk->options->with_values);
    node = graph_add_node(walk->graph, object, type, finish_label(walk));
    if (node != LEFT_OUT)
        walk->graph->nodes.items[node].is_object = true;
    return node;
}

static void link_to(Walk *walk, EdgeType type, size_t name, PyObject *object)
{
    uint32_t target = node_of(walk, object);
    if (target >= LEFT_OUT)
        return;
    GraphNode *node = &walk->graph->nodes.items[target];
    bool is_repeat = target == walk->owner || node->last_holder == walk->owner;
    node->last_holder = walk->owner;
    if (type == EDGE_HIDDEN && is_repeat) {
        if (walk->owner == walk->with_namespace && walk->options->on_repeat)
            walk->options->on_repeat(walk->options->context, walk->graph, target);
        return;
    }
    if (type == EDGE_HIDDEN)
        name = walk->graph->nodes.items[walk->owner].edge_count;
    graph_add_edge(walk->graph, walk->owner, type, name, target);
}

/* Readers know a key from an attribute by the `(key)` edge that follows it. */
static void link_entry(Walk *walk, PyObject *key, PyObject *value)
{
    if (graph_find(walk->graph, value) == LEFT_OUT)
        return;
    int overflow;
    long index = PyLong_CheckExact(key) ? PyLong_AsLongAndOverflow(key, &overflow) : -1;
    if (walk->options->with_values && index >= 0 && index < LARGEST_INDEX) {
        link_to(walk, EDGE_ELEMENT, (size_t)index, value);
    } else {
        name_entry(new_label(walk), key, walk->options->with_values);
        link_to(walk, EDGE_PROPERTY, finish_label(walk), value);
    }
    link_to(walk, EDGE_INTERNAL, graph_add_name(walk->graph, "(key)"), key);
}

/* A dict that serves only as its owner's namespace is shown as part of that owner. */
static void link_namespace(Walk *walk, PyObject *dict)
{
    Graph *graph = walk->graph;
    uint32_t node = graph_find(graph, dict);
    PyObject *owner = graph->nodes.items[walk->owner].address;
    if (node == NO_NODE && PyDict_CheckExact(dict) && (Py_REFCNT(dict) == 1 || PyType_Check(owner)))
        graph_add_alias(graph, dict, node = walk->owner);
    if (node != walk->owner || dict == owner) {
        link_to(walk, EDGE_PROPERTY, graph_add_name(graph, "__dict__"), dict);
        return;
    }
    graph->nodes.items[node].size += object_size(dict);
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        if (PyUnicode_Check(key))
            link_to(walk, EDGE_PROPERTY, name_of(walk, key, NULL), value);
        else
            link_entry(walk, key, value);
    }
    if (((PyDictObject *)dict)->ma_values != NULL) /* The class holds the names. */
        return;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);)
        link_to(walk, EDGE_HIDDEN, 0, key);
    walk->with_namespace = walk->owner;
}

static void link_reference(ReferenceVisitor *visitor, const Reference *reference)
{
    Walk *walk = (Walk *)visitor;
    Graph *graph = walk->graph;
    PyObject *target = reference->target;
    switch (reference->kind) {
    case REFERENCE_ATTRIBUTE:
        link_to(walk, EDGE_PROPERTY, name_of(walk, reference->key, reference->text), target);
        break;
    case REFERENCE_VARIABLE:
        link_to(walk, EDGE_CONTEXT, name_of(walk, reference->key, NULL), target);
        break;
    case REFERENCE_INTERNAL:
        link_to(walk, EDGE_INTERNAL, graph_add_name(graph, reference->text), target);
        break;
    case REFERENCE_ITEM: link_to(walk, EDGE_ELEMENT, reference->index, target); break;
    case REFERENCE_ENTRY: link_entry(walk, reference->key, target); break;
    case REFERENCE_WEAK:
        graph->out_of_memory |=
            !LIST_APPEND(walk->weak_edges, (WeakEdge){graph->edges.count, target});
        graph_add_edge(graph, walk->owner, EDGE_WEAK, graph_add_name(graph, "(referent)"), NO_NODE);
        break;
    case REFERENCE_NAMESPACE: link_namespace(walk, target); break;
    case REFERENCE_PART:
        if (graph_find(graph, target) == NO_NODE)
            graph_add_alias(graph, target, walk->owner);
        break;
    case REFERENCE_CODE:
        link_to(walk, EDGE_HIDDEN, 0, target);
        if (walk->options->on_frame)
            walk->options->on_frame(walk->options->context, graph, walk->owner,
                                    (PyCodeObject *)target, (int)reference->index);
        break;
    case REFERENCE_UNNAMED: link_to(walk, EDGE_HIDDEN, 0, target); break;
    }
}

/* The label holds its name. */
static uint32_t add_activity(Walk *walk, NodeType type, Activity activity, uint32_t fingerprint)
{
    void *address = activity.frame.address ? activity.frame.address : activity.thread;
    walk->graph->out_of_memory |= !LIST_APPEND(walk->activities, activity);
    uint32_t node = graph_add_node(walk->graph, address, type, finish_label(walk));
    if (node != LEFT_OUT)
        walk->graph->nodes.items[node].fingerprint = fingerprint;
    return node;
}

static void expand_thread(Walk *walk, PyThreadState *thread)
{
    for (RunningFrame frame = {0}; next_running_frame(thread, &frame);) {
        if (is_excluded_frame(walk->graph, &frame))
            continue;
        uint32_t name = name_of(walk, frame.code->co_qualname, NULL);
        name_frame(new_label(walk), &frame);
        uint32_t code = (uint32_t)(uintptr_t)frame.code;
        uint32_t node = add_activity(walk, NODE_SYNTHETIC, (Activity){thread, frame}, code);
        graph_add_edge(walk->graph, walk->owner, EDGE_PROPERTY, name, node);
    }
    visit_thread_references(thread, &walk->visitor);
    for (_PyStackChunk *chunk = thread->datastack_chunk; chunk; chunk = chunk->previous) {
        walk->graph->nodes.items[walk->owner].size += chunk->size;
        if (walk->options->on_frame_stack)
            walk->options->on_frame_stack(walk->options->context, walk->graph, walk->owner, chunk);
    }
}

static void link_modules(Walk *walk, bool main_only)
{
    PyObject *name, *module;
    for (Py_ssize_t position = 0; PyDict_Next(walk->modules, &position, &name, &module);) {
        if (!PyUnicode_Check(name) || !PyModule_Check(module) ||
            (main_only && !is_text(name, "__main__")) || graph_find(walk->graph, module) != NO_NODE)
            continue;
        link_to(walk, EDGE_SHORTCUT, name_of(walk, name, NULL), module);
        /* Functions refer to a module's dict; users think of that as the module. */
        PyObject *dict = instance_dict(module);
        if (dict && graph_find(walk->graph, dict) == NO_NODE)
            graph_add_alias(walk->graph, dict, graph_find(walk->graph, module));
    }
}

/* `__main__` comes first, so that it wins among equally short paths. Threads are not synthetic,
 * since DevTools would then ignore their hold on anything that a module also reaches. */
static void expand_root(Walk *walk)
{
    link_modules(walk, true);
    link_modules(walk, false);
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread)) {
        if (is_excluded_thread(thread, walk->options))
            continue;
        name_thread(new_label(walk), thread, walk->options->thread_objects);
        uint32_t node = add_activity(walk, NODE_OBJECT, (Activity){.thread = thread}, thread->id);
        graph_add_edge(walk->graph, 0, EDGE_SHORTCUT, finish_label(walk), node);
    }
}

static void expand_queued_nodes(Walk *walk)
{
    Graph *graph = walk->graph;
    for (; walk->owner < graph->nodes.count && !walk->ended; walk->owner++) {
        GraphNode *node = &graph->nodes.items[walk->owner];
        if (walk->owner == 0) {
            expand_root(walk);
        } else if (node->is_object) {
            PyObject *object = node->address;
            node->size = object_size(object);
            visit_references(object, &walk->visitor);
            walk->ended =
                !walk->options->on_object(walk->options->context, graph, walk->owner, object);
        } else {
            Activity activity = walk->activities.items[walk->next_activity++];
            if (activity.frame.address)
                visit_frame_references(&activity.frame, &walk->visitor);
            else
                expand_thread(walk, activity.thread);
        }
        walk->ended |= graph_failed(graph);
    }
}

static void walk_from_roots(Walk *walk)
{
    static char root;
    Graph *graph = walk->graph;
    const WalkOptions *options = walk->options;
    if ((walk->ended = options->on_start && !options->on_start(options->context)))
        return;
    graph_add_node(graph, &root, NODE_SYNTHETIC, graph_add_name(graph, ""));
    exclude_objects(graph, options);
    if (!(walk->ended = graph_failed(graph)))
        expand_queued_nodes(walk);
    if (!walk->ended)
        exclude_their_holdings(graph, options);
    graph->first_stray = (uint32_t)graph->nodes.count;
}

/* Free-threaded builds stop the world only for the length of their own visit. So the walk from
 * the roots happens inside it, on meeting the first object. */
static bool walk_from_tracked(PyObject *object, void *context)
{
    Walk *walk = context;
    const WalkOptions *options = walk->options;
    if (walk->owner == 0)
        walk_from_roots(walk);
    if (walk->ended)
        return false;
    uint32_t node = graph_find(walk->graph, object);
    if (node == NO_NODE) {
        node = node_of(walk, object);
        expand_queued_nodes(walk);
    }
    if (!walk->ended && options->on_tracked && node >= walk->graph->first_stray && node != LEFT_OUT)
        options->on_tracked(options->context, walk->graph, object, walk->is_among_frozen);
    return !walk->ended && !graph_failed(walk->graph);
}

void walk_heap(Graph *graph, const WalkOptions *options)
{
    Walk walk = {{link_reference}, graph, options, .modules = PyImport_GetModuleDict()};
    visit_tracked_objects(walk_from_tracked, &walk, &walk.is_among_frozen);
    if (!walk.ended && !graph_failed(graph)) {
        for (size_t index = 0; index < walk.weak_edges.count; index++) {
            WeakEdge weak = walk.weak_edges.items[index];
            graph->edges.items[weak.edge].target = graph_find(graph, weak.target);
        }
        graph_drop_loose_edges(graph);
    }
    LIST_CLEAR(walk.activities);
    LIST_CLEAR(walk.weak_edges);
}
