"""Searches from node 0, as loops. They run in C where the extension is built.

The first two take a graph as `first_edges` and `targets`, a byte for each edge that says whether
it is `usable`, a byte for each node's `stage`, and two arrays with an item for each node, to fill.
"""

from collections.abc import Callable

from devheap.columns import IN_C, Column

UNREACHED = 2**32 - 1
PROGRAM_STAGE = 1

Search = Callable[[Column, Column, bytearray, bytearray, Column, Column], None]


def slow_breadth_first(
    first_edges: Column,
    targets: Column,
    usable: bytearray,
    stages: bytearray,
    parents: Column,
    arrivals: Column,
) -> None:
    """Give each node whose parent is UNREACHED its parent and edge on a shortest path.

    Its stage is the number of this search. The root's stage counts the searches.
    """
    stages[0] += 1
    parents[0] = 0
    queue = [0]
    for node in queue:
        for edge in range(first_edges[node], first_edges[node + 1]):
            if usable[edge] and parents[target := targets[edge]] == UNREACHED:
                parents[target] = node
                arrivals[target] = edge
                stages[target] = stages[0]
                queue.append(target)


def slow_dominator_tree(
    first_edges: Column,
    targets: Column,
    usable: bytearray,
    stages: bytearray,
    order: Column,
    ends: Column,
) -> None:
    """Lay the dominator tree out so that `order[i]` dominates just `order[i:ends[i]]`.

    This is Lengauer and Tarjan's method. As in DevTools, the root adopts each node that nothing
    holds, with what it reaches, and then one by one the nodes of any cycles that remain. The
    runtime's references to the program's objects would hide who holds those, so they are dropped.
    """
    count = len(order)
    holders: list[list[int]] = [[] for _ in range(count)]
    for node in range(count):
        for edge in range(first_edges[node], first_edges[node + 1]):
            target = targets[edge]
            if node and target and stages[node] != PROGRAM_STAGE == stages[target]:
                usable[edge] = False
            if usable[edge] and target != node:
                holders[target].append(node)

    numbers = [UNREACHED] * count
    nodes: list[int] = []
    parents: list[int] = []
    for start in (node for node in range(count) if node == 0 or not holders[node]):
        pending = [(start, 0)]
        while pending:
            node, parent = pending.pop()
            if numbers[node] == UNREACHED:
                number = numbers[node] = len(nodes)
                nodes.append(node)
                parents.append(parent)
                edges = reversed(range(first_edges[node], first_edges[node + 1]))
                pending += [(targets[edge], number) for edge in edges if usable[edge]]

    dominators = _dominators(parents, lambda at: map(numbers.__getitem__, holders[nodes[at]]))
    nodes += [node for node in range(count) if numbers[node] == UNREACHED]
    dominators += [0] * (count - len(dominators))

    sizes = [1] * count
    for at in range(count - 1, 0, -1):
        sizes[dominators[at]] += sizes[at]
    next_free = [0] * count
    for at, dominator in enumerate(dominators):
        position = next_free[dominator]
        next_free[dominator] += sizes[at]
        next_free[at] = position + 1
        order[position], ends[position] = nodes[at], position + sizes[at]


def _dominators(parents: list[int], holders_of: Callable[[int], "map[int]"]) -> list[int]:
    """Everything here is a depth-first number."""
    count = len(parents)
    semi, best = list(range(count)), list(range(count))
    ancestors, dominators = [UNREACHED] * count, [0] * count
    buckets: dict[int, list[int]] = {}

    def least_above(start: int) -> int:
        way, at = [], start
        while ancestors[at] != UNREACHED and ancestors[ancestors[at]] != UNREACHED:
            way.append(at)
            at = ancestors[at]
        for at in reversed(way):
            if semi[best[ancestors[at]]] < semi[best[at]]:
                best[at] = best[ancestors[at]]
            ancestors[at] = ancestors[ancestors[at]]
        return best[start]

    for at in range(count - 1, 0, -1):
        parent = parents[at]
        offers = [semi[least_above(holder)] for holder in holders_of(at) if holder != UNREACHED]
        semi[at] = min([parent, *offers])
        buckets.setdefault(semi[at], []).append(at)
        ancestors[at] = parent
        for each in buckets.pop(parent, ()):
            least = least_above(each)
            dominators[each] = least if semi[least] < semi[each] else parent
    for at in range(1, count):
        if dominators[at] != semi[at]:
            dominators[at] = dominators[dominators[at]]
    return dominators


def slow_mark_outermost(
    members: Column, ends: Column, sizes_before: Column, marks: bytearray, sizes: Column
) -> None:
    """Mark those of these rising positions that no other dominates, and give what each retains."""
    end = 0
    for index, position in enumerate(members):
        if position >= end:
            end = ends[position]
            marks[index], sizes[index] = True, sizes_before[end] - sizes_before[position]


breadth_first: Search = slow_breadth_first
dominator_tree: Search = slow_dominator_tree
mark_outermost: Callable[[Column, Column, Column, bytearray, Column], None] = slow_mark_outermost
if IN_C:
    from devheap._native import core

    breadth_first, dominator_tree = core.breadth_first, core.dominator_tree
    mark_outermost = core.mark_outermost
