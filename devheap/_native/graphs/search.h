/* Searches from node 0 over a graph that was read from a file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNREACHED UINT32_MAX
enum { PROGRAM_STAGE = 1 };

typedef struct {
    uint32_t node_count;
    const uint32_t *first_edges; /* node_count + 1 of them */
    const uint32_t *targets;
    uint8_t *usable; /* for each edge */
    uint8_t *stages; /* for each node */
} Links;

/* Both return false if they run out of memory. */

/* Gives each node whose parent is UNREACHED its parent and edge on a shortest path. Its stage is
 * the number of this search. The root's stage counts the searches. */
bool breadth_first(const Links *links, uint32_t *parents, uint32_t *arrivals);

/* Lays the dominator tree out so that order[i] dominates exactly order[i] to order[ends[i] - 1],
 * by Lengauer and Tarjan's method. As in DevTools, the root adopts each node that nothing holds,
 * and then the nodes of any cycles that remain. The runtime's references to the program's objects
 * would hide who holds those, so they are dropped. */
bool dominator_tree(const Links *links, uint32_t *order, uint32_t *ends);
