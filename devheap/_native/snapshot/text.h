/* A finished graph's tables as the insides of JSON arrays, a stretch at a time. */
#pragma once

#include "snapshot/graph.h"

enum { NODE_FIELDS = 6, EDGE_FIELDS = 3, LONGEST_FIELD = 11 };
enum { LONGEST_ROW_TEXT = NODE_FIELDS * LONGEST_FIELD + 1 };

/* Each row opens with a comma. These write rows `start` to `stop` and give the end of the text. */
char *write_nodes(char *text, const Graph *graph, size_t start, size_t stop);
char *write_edges(char *text, const Graph *graph, size_t start, size_t stop);
