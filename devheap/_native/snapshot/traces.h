/* A recorder's call tree as a snapshot's `trace_function_infos` and `trace_tree`. */
#pragma once

#include "sampler/store.h"
#include "snapshot/graph.h"

typedef LIST(char) Text;

/* Start it zeroed. Both texts are the insides of JSON arrays. */
typedef struct {
    Text functions, tree;
    size_t function_count;
} Traces;

/* Stack `n` of the store becomes trace `n + 1`. The names go into the graph's strings.
 * It spoils the copy. */
void write_traces(Traces *traces, Graph *graph, Header *store_copy);
void traces_free(Traces *traces);
