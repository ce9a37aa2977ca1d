/* Objects that the collector tracks but no module or thread reaches. */
#pragma once

#include "snapshot/graph.h"

/* Hangs them under the root by as few of them as reach the rest, since each such edge costs what
 * lies below it its true dominator. `seeds` are the nodes from which the walk started afresh, in
 * order; the first is the first stray. The graph must have no loose edges. */
void adopt_strays(Graph *graph, uint32_t *seeds, size_t seed_count);
