"""Who retains what, by DevTools' rules, so that our sizes are the ones it shows."""

import re
from array import array
from itertools import accumulate

from devheap.analysis import search
from devheap.analysis.search import UNREACHED
from devheap.model.object_graph import Column, EdgeType, ObjectGraph

_WEAK_MAP_PAIR = re.compile(r"\d+ / part of key \(.* pair in WeakMap \(table @(\d{1,12})\)")
_SHARED = UNREACHED - 1


class Retention:
    """Shortest paths by node; the dominator tree by position, a subtree being one range."""

    def __init__(self, graph: ObjectGraph) -> None:
        self.graph = graph
        count = len(graph.types)
        self.parents, self.arrivals = _column(count, UNREACHED), _column(count)
        self.order, self.ends = _column(count), _column(count)
        links = graph.first_edges, graph.targets

        # The program's own roots come first, and what they reach is the program's.
        usable = _all_edges_but(graph, EdgeType.WEAK)
        for edge in graph.edges_of(0):
            usable[edge] = _is_program_root(graph, edge)
        search.breadth_first(*links, usable, self.parents, self.arrivals)
        search.dominator_tree(*links, self._retaining_edges(), self.order, self.ends)
        usable = _all_edges_but(graph, EdgeType.WEAK)
        search.breadth_first(*links, usable, self.parents, self.arrivals)

        self.sizes = array("Q", map(_own_sizes(graph).__getitem__, self.order))
        self.sizes_before = array("Q", accumulate(self.sizes, initial=0))

    def retained(self, position: int) -> int:
        return self.sizes_before[self.ends[position]] - self.sizes_before[position]

    def _retaining_edges(self) -> bytearray:
        """Called while `parents` covers only the program's objects."""
        graph, parents = self.graph, self.parents
        retains = _all_edges_but(graph, EdgeType.WEAK, EdgeType.SHORTCUT)
        for edge in graph.edges_of(0):
            retains[edge] = graph.edge_types[edge] != EdgeType.WEAK
        # The runtime's own references to the program's objects would hide who really holds them.
        for node in [node for node, parent in enumerate(parents) if parent == UNREACHED]:
            for edge in graph.edges_of(node):
                if (target := graph.targets[edge]) and parents[target] != UNREACHED:
                    retains[edge] = False
        # A WeakMap's value is retained by its key, not by its table.
        for node in graph.nodes_of_type("array", "hidden", "native"):
            for edge in graph.edges_of(node):
                if graph.edge_types[edge] == EdgeType.INTERNAL:
                    pair = _WEAK_MAP_PAIR.fullmatch(graph.edge_name(edge))
                    if pair and int(pair[1]) == graph.ids[node]:
                        retains[edge] = False
        return retains


def _column(count: int, value: int = 0) -> Column:
    return array("I", [value]) * count


def _all_edges_but(graph: ObjectGraph, *types: EdgeType) -> bytearray:
    return bytearray(graph.edge_types.translate(bytes(type not in types for type in range(256))))


def _is_program_root(graph: ObjectGraph, edge: int) -> bool:
    if graph.edge_types[edge] == EdgeType.ELEMENT:
        return graph.name_of(graph.targets[edge]) == "(Document DOM trees)"
    return graph.edge_types[edge] == EdgeType.SHORTCUT


def _own_sizes(graph: ObjectGraph) -> Column:
    """V8's backing stores count as part of the one object that owns them."""
    stores = graph.nodes_of_type("array", "hidden") + [
        node
        for node in graph.nodes_of_type("native")
        if graph.name_of(node) == "system / ExternalStringData"
    ]
    root_types = {graph.type_of(graph.targets[edge]) for edge in graph.edges_of(0)}
    if not stores or root_types <= {"synthetic"}:
        return graph.sizes

    owners = array("I", range(len(graph.types)))
    for store in stores:
        owners[store] = UNREACHED
    pending = [node for node, owner in enumerate(owners) if owner != UNREACHED]
    targets, edge_types, weak = graph.targets, graph.edge_types, int(EdgeType.WEAK)
    while pending:
        node = pending.pop()
        owner = owners[node]
        for edge in graph.edges_of(node):
            target = targets[edge]
            if owners[target] not in (target, owner, _SHARED) and edge_types[edge] != weak:
                owners[target] = owner if owners[target] == UNREACHED else _SHARED
                pending.append(target)

    sizes = array("Q", graph.sizes)
    for store in stores:
        owner = owners[store]
        if 0 < owner < _SHARED and graph.type_of(owner) != "synthetic":
            sizes[owner] += sizes[store]
            sizes[store] = 0
    return sizes
