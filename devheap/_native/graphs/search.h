/* Searches over a graph read from a file. devheap/questions/why/search.py has the same two in Python,
 * and describes them. */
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

/* Both are false without memory. */
bool breadth_first(const Links *links, uint32_t *parents, uint32_t *arrivals);
bool dominator_tree(const Links *links, uint32_t *order, uint32_t *ends);
