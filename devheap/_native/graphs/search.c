#include "graphs/search.h"

#include <stdlib.h>

#include "system/system.h"

#define FOR_EACH_EDGE(links, node, edge)                                                           \
    for (uint32_t edge = (links)->first_edges[node]; edge < (links)->first_edges[node + 1];        \
         edge++)                                                                                   \
        if ((links)->usable[edge])

bool breadth_first(const Links *links, uint32_t *parents, uint32_t *arrivals)
{
    uint32_t *queue = malloc(links->node_count * sizeof *queue);
    if (queue == NULL)
        return false;
    queue[0] = parents[0] = 0;
    uint8_t stage = ++links->stages[0];
    for (size_t next = 0, count = 1; next < count; next++) {
        uint32_t node = queue[next];
        FOR_EACH_EDGE(links, node, edge)
        {
            uint32_t target = links->targets[edge];
            if (parents[target] == UNREACHED) {
                parents[target] = node;
                arrivals[target] = edge;
                links->stages[target] = stage;
                queue[count++] = target;
            }
        }
    }
    free(queue);
    return true;
}

/* All but `number` and `first_holder` are indexed by depth-first number, and hold such numbers. */
typedef struct {
    uint32_t count;
    uint32_t *number, *first_holder, *holders;
    uint32_t *node, *parent, *semi, *best, *ancestor, *dominator, *bucket, *stack;
} Work;

static void list_holders(const Links *links, Work *work)
{
    for (uint32_t node = 0; node < links->node_count; node++) {
        bool is_runtime = node && links->stages[node] != PROGRAM_STAGE;
        FOR_EACH_EDGE(links, node, edge)
        {
            uint32_t target = links->targets[edge];
            if (is_runtime && target && links->stages[target] == PROGRAM_STAGE)
                links->usable[edge] = false;
            else
                work->first_holder[target] += target != node;
        }
    }
    for (uint32_t node = 0; node < links->node_count; node++)
        work->first_holder[node + 1] += work->first_holder[node];
    for (uint32_t node = 0; node < links->node_count; node++)
        FOR_EACH_EDGE(links, node, edge)
    if (links->targets[edge] != node)
        work->holders[--work->first_holder[links->targets[edge]]] = node;
}

static uint32_t enter(Work *work, uint32_t node, uint32_t parent)
{
    uint32_t number = work->number[node] = work->count++;
    work->node[number] = node;
    work->parent[number] = parent;
    work->semi[number] = number;
    work->ancestor[number] = work->bucket[number] = UNREACHED;
    return number;
}

static void number_from(const Links *links, Work *work, uint32_t start)
{
    uint32_t *next_edge = work->best, first = enter(work, start, 0);
    next_edge[first] = links->first_edges[start];
    for (uint32_t at = first;;) {
        uint32_t edge = next_edge[at]++;
        if (edge == links->first_edges[work->node[at] + 1]) {
            if (at == first)
                return;
            at = work->parent[at];
        } else if (links->usable[edge] && work->number[links->targets[edge]] == UNREACHED) {
            at = enter(work, links->targets[edge], at);
            next_edge[at] = links->first_edges[links->targets[edge]];
        }
    }
}

/* The one with the least semidominator on the way up its tree, which is shortened meanwhile. */
static uint32_t least_above(Work *work, uint32_t start)
{
    uint32_t *ancestor = work->ancestor, *best = work->best, depth = 0;
    if (ancestor[start] == UNREACHED)
        return start;
    for (uint32_t at = start; ancestor[ancestor[at]] != UNREACHED; at = ancestor[at])
        work->stack[depth++] = at;
    while (depth) {
        uint32_t at = work->stack[--depth];
        if (work->semi[best[ancestor[at]]] < work->semi[best[at]])
            best[at] = best[ancestor[at]];
        ancestor[at] = ancestor[ancestor[at]];
    }
    return best[start];
}

static void find_dominators(Work *work)
{
    uint32_t *next_in_bucket =
        work->dominator; /* A node leaves its bucket as it gets a dominator. */
    for (uint32_t at = 0; at < work->count; at++)
        work->best[at] = at;
    for (uint32_t at = work->count - 1; at > 0; at--) {
        uint32_t node = work->node[at], parent = work->parent[at], semi = parent;
        for (uint32_t index = work->first_holder[node]; index < work->first_holder[node + 1];
             index++) {
            uint32_t holder = work->number[work->holders[index]];
            uint32_t offered = holder == UNREACHED ? semi : work->semi[least_above(work, holder)];
            semi = offered < semi ? offered : semi;
        }
        work->semi[at] = semi;
        next_in_bucket[at] = work->bucket[semi];
        work->bucket[semi] = at;
        work->ancestor[at] = parent;
        for (uint32_t each = work->bucket[parent], next; each != UNREACHED; each = next) {
            next = next_in_bucket[each];
            uint32_t least = least_above(work, each);
            work->dominator[each] = work->semi[least] < work->semi[each] ? least : parent;
        }
        work->bucket[parent] = UNREACHED;
    }
    for (uint32_t at = 1; at < work->count; at++)
        if (work->dominator[at] != work->semi[at])
            work->dominator[at] = work->dominator[work->dominator[at]];
}

static void lay_out(Work *work, uint32_t *order, uint32_t *ends)
{
    uint32_t *size = work->semi, *next_free = work->best;
    for (uint32_t at = 0; at < work->count; at++)
        size[at] = 1;
    for (uint32_t at = work->count - 1; at > 0; at--)
        size[work->dominator[at]] += size[at];
    next_free[0] = 0;
    for (uint32_t at = 0; at < work->count; at++) {
        uint32_t position = next_free[work->dominator[at]];
        next_free[work->dominator[at]] += size[at];
        next_free[at] = position + 1;
        order[position] = work->node[at];
        ends[position] = position + size[at];
    }
}

bool dominator_tree(const Links *links, uint32_t *order, uint32_t *ends)
{
    Work work = {.parent = order,
                 .ancestor = ends}; /* Neither is needed once the results are laid out. */
    uint32_t **columns[] = {&work.number, &work.first_holder, &work.node,
                            &work.semi,   &work.best,         &work.dominator,
                            &work.bucket, &work.stack,        &work.holders};
    size_t column_count = sizeof columns / sizeof *columns, length = links->node_count + (size_t)1;
    size_t size =
        (column_count * length + links->first_edges[links->node_count]) * sizeof(uint32_t);
    uint32_t *memory = system_map(size, MAP_OWN);
    if (memory == NULL)
        return false;
    for (size_t index = 0; index < column_count; index++)
        *columns[index] = memory + index * length;
    list_holders(links, &work);
    for (uint32_t node = 0; node < links->node_count; node++)
        work.number[node] = UNREACHED;
    number_from(links, &work, 0);
    for (uint32_t node = 1; node < links->node_count; node++)
        if (work.first_holder[node] == work.first_holder[node + 1])
            number_from(links, &work, node);
    find_dominators(&work);
    for (uint32_t node = 1; node < links->node_count; node++)
        if (work.number[node] == UNREACHED)
            enter(&work, node, 0);
    lay_out(&work, order, ends);
    system_unmap(memory, size);
    return true;
}
