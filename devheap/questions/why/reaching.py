"""What would be freed if some references were gone: a search that leaves them out."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

from devheap import columns
from devheap._native import core
from devheap.columns import Column
from devheap.model.object_graph import EdgeType, ObjectGraph
from devheap.questions.why.retention import all_edges_but

FLIP = bytes([1, 0]).ljust(256, b"\0")


class Reaching:
    """Each search takes time in proportion to what it visits."""

    def __init__(self, graph: ObjectGraph) -> None:
        self.graph = graph
        self._queue = columns.filled(len(graph.types))

    def edges_without(self, cut: Iterable[int]) -> bytearray:
        usable = all_edges_but(self.graph, EdgeType.WEAK)
        for edge in cut:
            usable[edge] = False
        return usable

    def mark(self, starts: Iterable[int], usable: bytearray, marks: bytearray) -> Column:
        """The nodes that it newly marked."""
        links = self.graph.first_edges, self.graph.targets, usable
        return self._queue[: core.mark_reached(*links, marks, array("I", starts), self._queue)]

    def size_of(self, nodes: Column) -> int:
        return columns.total(columns.gather(self.graph.sizes, nodes, "Q"))

    def lost_without(
        self, edges: Iterable[int] = (), nodes: Iterable[int] = (), trusts_c: bool = False
    ) -> bytearray:
        """A 1 for each of these nodes, and for each that only they or these edges keep alive.

        An object with a reference that the graph lacks stays alive, unless `trusts_c`.
        """
        marks = columns.marked(gone := array("I", nodes), len(self.graph.types))
        self.mark(
            [0, *(() if trusts_c else self.graph.facts.pinned)], self.edges_without(edges), marks
        )
        columns.scatter(bytes(len(gone)), gone, marks)
        return marks.translate(FLIP)

    @cached_property
    def never_reached(self) -> int:
        return self.size_of(columns.where(self.lost_without()))

    def holders_of(self, nodes: Iterable[int]) -> dict[int, list[tuple[int, int]]]:
        """For each node, the owners and the edges that refer to it."""
        graph, found = self.graph, {node: list[tuple[int, int]]() for node in nodes}
        for edge in graph.edges_to(found) if found else ():
            if graph.edge_types[edge] != EdgeType.WEAK:
                owner = bisect_right(graph.first_edges, edge) - 1
                found[graph.targets[edge]].append((owner, edge))
        return found
