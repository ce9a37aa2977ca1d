"""Who retains what, by DevTools' rules, so that our sizes are the ones it shows."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property

from devheap import columns
from devheap._native import core
from devheap.columns import Column, Numbers
from devheap.model.object_graph import EdgeType, ObjectGraph

_WEAK_MAP_PAIR = re.compile(r"\d+ / part of key \(.* pair in WeakMap \(table @(\d{1,12})\)")
UNREACHED = 2**32 - 1
_SHARED = UNREACHED - 1


class Reachability(StrEnum):
    REACHABLE = "reachable"
    LEAKED = "leaked"
    """No root reaches it, and the collector will never free it."""
    GARBAGE = "garbage"
    """The next collection frees it."""


class Cause(StrEnum):
    """Why an object that no root reaches is still there, as _native/snapshot/strays.c names the
    root's children. An object that several reach goes to the first."""

    LEAKED_REFERENCE = "(leaked references)"
    LEAKED_CYCLE = "(leaked cycles)"
    FROZEN = "(frozen cycles)"
    GARBAGE = "(cycles with no root)"


class Routes:
    """Each node's shortest path from a root, if the edges in `cut` are left out."""

    def __init__(self, graph: ObjectGraph, cut: Sequence[int] = ()) -> None:
        self.graph, self._cut = graph, cut
        count = len(graph.types)
        self.parents, self.arrivals = columns.filled(count, UNREACHED), columns.filled(count)
        self.stages = bytearray(count)
        """Which search from the root found each node."""
        self.states: list[Reachability | None] = [Reachability.GARBAGE]
        """For each stage; None where an older file does not tell garbage from leaks."""
        self._causes: list[Cause | None] = [None]

        roots = [edge for edge in graph.edges_of(0) if graph.edge_types[edge] != EdgeType.WEAK]
        named = {graph.name_of(graph.targets[edge]): edge for edge in roots if graph.is_python}
        unrooted = {named[cause]: cause for cause in Cause if cause in named}
        program = [edge for edge in roots if _is_program_root(graph, edge)]
        if (
            graph.is_python
        ):  # A path from a module lasts, so it wins over a shorter one from a frame.
            modules = [edge for edge in program if not _is_thread(graph, edge)]
            self._search(modules, skipped := _list_of_threads(graph))
            self.stages[0] = 0  # All these searches are of the first stage.
            if skipped:
                self._search(program)
                self.stages[0] = 0
                self.parents[graph.follow(0, "threading") or 0] = UNREACHED  # To enter it again.
        self._reach(program, Reachability.REACHABLE)
        self._reach([edge for edge in roots if edge not in unrooted], Reachability.REACHABLE)
        for edge, cause in unrooted.items():
            state = Reachability.GARBAGE if cause == Cause.GARBAGE else Reachability.LEAKED
            self._reach([edge], *((state, cause) if graph.facts.series else (None, None)))

    def _reach(
        self, roots: list[int], state: Reachability | None, cause: Cause | None = None
    ) -> None:
        self._search(roots)
        self.states.append(state)
        self._causes.append(cause)

    def _search(self, roots: list[int], skipped: Sequence[int] = ()) -> None:
        graph, usable = self.graph, all_edges_but(self.graph, EdgeType.WEAK)
        usable[: graph.first_edges[1]] = bytes(graph.first_edges[1])
        for edge in roots:
            usable[edge] = True
        for edge in (*self._cut, *skipped):
            usable[edge] = False
        links = graph.first_edges, graph.targets, usable
        core.breadth_first(*links, self.stages, self.parents, self.arrivals)

    def cause_of(self, node: int) -> Cause | None:
        return self._causes[self.stages[node]]

    def state_of(self, node: int) -> Reachability | None:
        return self.states[self.stages[node]]


class Retention(Routes):
    """Adds the dominator tree, by position: a subtree is one range."""

    def __init__(self, graph: ObjectGraph) -> None:
        super().__init__(graph)
        self.order, self.ends = columns.filled(len(graph.types)), columns.filled(len(graph.types))
        links = graph.first_edges, graph.targets, self._retaining_edges()
        core.dominator_tree(*links, self.stages, self.order, self.ends)

    @cached_property
    def positions(self) -> Column:
        """Each node's place in `order`."""
        count = len(self.order)
        columns.scatter(columns.counting(count), self.order, positions := columns.filled(count))
        return positions

    def has_unsure_owners(self, positions: Sequence[int], retained: int) -> bool:
        """Whether a tenth of what these rising positions retain is native memory that may be
        another object's, or whether as much that went to another may be theirs."""
        disputed = 0
        for node, size in self.graph.facts.disputes:
            index = bisect_right(positions, position := self.positions[node])
            disputed += size if index and position < self.ends[positions[index - 1]] else 0
        return disputed > retained / 10

    def _retaining_edges(self) -> bytearray:
        graph = self.graph
        retains = all_edges_but(graph, EdgeType.WEAK, EdgeType.SHORTCUT)
        for edge in graph.edges_of(0):
            retains[edge] = graph.edge_types[edge] != EdgeType.WEAK
        # A WeakMap's value is retained by its key, not by its table.
        for node in () if graph.is_python else graph.nodes_of_type("array", "hidden", "native"):
            for edge in graph.edges_of(node):
                if graph.edge_types[edge] == EdgeType.INTERNAL:
                    pair = _WEAK_MAP_PAIR.fullmatch(graph.edge_name(edge))
                    if pair and int(pair[1]) == graph.ids[node]:
                        retains[edge] = False
        return retains


def all_edges_but(graph: ObjectGraph, *types: EdgeType) -> bytearray:
    return bytearray(graph.edge_types.translate(bytes(type not in types for type in range(256))))


def _list_of_threads(graph: ObjectGraph) -> list[int]:
    """The edges to `threading`'s list, which holds a thread only as long as its frames last."""
    module = graph.follow(0, "threading")
    threads = module and graph.follow(module, "_active")
    return list(graph.edges_to([threads])) if threads else []


def _is_thread(graph: ObjectGraph, edge: int) -> bool:
    return graph.edge_name(edge).startswith("<thread ")


def _is_program_root(graph: ObjectGraph, edge: int) -> bool:
    if graph.edge_types[edge] == EdgeType.ELEMENT:
        return graph.name_of(graph.targets[edge]) == "(Document DOM trees)"
    return graph.edge_types[edge] == EdgeType.SHORTCUT


def own_sizes(graph: ObjectGraph) -> Numbers:
    """V8's backing stores count as part of the one object that owns them."""
    if graph.is_python:
        return graph.sizes
    stores = list(graph.nodes_of_type("array", "hidden")) + [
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
