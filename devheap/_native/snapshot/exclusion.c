#include "snapshot/exclusion.h"

typedef struct {
    ReferenceVisitor visitor;
    Graph *graph;
    LIST(PyObject *) pending;
} Sweep;

void exclude_objects(Graph *graph, const WalkOptions *options)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(options->excluded_objects); index++) {
        PyObject *object = PyTuple_GET_ITEM(options->excluded_objects, index);
        if (graph_find(graph, object) == NO_NODE)
            graph_add_alias(graph, object, LEFT_OUT);
    }
}

bool is_excluded_thread(PyThreadState *thread, const WalkOptions *options)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(options->excluded_threads); index++) {
        PyObject *ident = PyTuple_GET_ITEM(options->excluded_threads, index);
        if (PyLong_CheckExact(ident) && PyLong_AsUnsignedLongMask(ident) == thread->thread_id)
            return true;
    }
    return false;
}

bool is_excluded_frame(const Graph *graph, const RunningFrame *frame)
{
    return graph_find(graph, frame->globals) == LEFT_OUT;
}

static void leave_out(Sweep *sweep, PyObject *object)
{
    if (graph_failed(sweep->graph) || graph_find(sweep->graph, object) != NO_NODE)
        return;
    graph_add_alias(sweep->graph, object, LEFT_OUT);
    sweep->graph->out_of_memory |= !LIST_APPEND(sweep->pending, object);
}

static void leave_out_referent(ReferenceVisitor *visitor, const Reference *reference)
{
    if (reference->kind != REFERENCE_WEAK)
        leave_out((Sweep *)visitor, reference->target);
    if (reference->kind == REFERENCE_ENTRY)
        leave_out((Sweep *)visitor, reference->key);
}

void exclude_their_holdings(Graph *graph, const WalkOptions *options)
{
    Sweep sweep = {.visitor = {leave_out_referent}, .graph = graph};
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(options->excluded_objects); index++)
        visit_references(PyTuple_GET_ITEM(options->excluded_objects, index), &sweep.visitor);
    leave_out(&sweep, options->scope);
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
         thread = PyThreadState_Next(thread)) {
        bool whole = is_excluded_thread(thread, options);
        if (whole)
            visit_thread_references(thread, &sweep.visitor);
        for (RunningFrame frame = {0}; next_running_frame(thread, &frame);)
            if (whole || is_excluded_frame(graph, &frame))
                visit_frame_references(&frame, &sweep.visitor);
    }
    while (sweep.pending.count)
        visit_references(sweep.pending.items[--sweep.pending.count], &sweep.visitor);
    LIST_CLEAR(sweep.pending);
}
