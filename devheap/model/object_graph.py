"""A heap snapshot's objects and references, as columns. Node 0 is the root."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from math import expm1
from typing import NamedTuple

from devheap import columns
from devheap.columns import Column, Numbers
from devheap.model.frames import CallFrame


class EdgeType(IntEnum):
    CONTEXT = 0
    """A local or a closure variable."""
    ELEMENT = 1
    PROPERTY = 2
    INTERNAL = 3
    HIDDEN = 4
    SHORTCUT = 5
    WEAK = 6


def objects_per_sample(size: int, interval: int | None) -> float:
    """An object is sampled with the chance that any of its bytes is."""
    return -1 / expm1(-size / interval) if size and interval and interval > 1 else 1


class AllocationStack(NamedTuple):
    """An allocation stack: its innermost frame, and the id of the rest, or 0."""

    frame: CallFrame
    parent: int
    allocated_count: int = 0
    allocated_size: int = 0


class Allocations(NamedTuple):
    """Live memory by stack and by the node that it belongs to. Sampled sizes are scaled up."""

    nodes: Numbers = ()
    traces: Numbers = ()
    sizes: Numbers = ()
    counts: Numbers = ()

    def only(self, indexes: Numbers) -> "Allocations":
        return Allocations(*(columns.gather(values, indexes, "Q") for values in self))


@dataclass
class PythonFacts:
    """What devheap adds to a snapshot. Older files lack most of it."""

    interval: int | None = None
    """The mean bytes between the objects that have stacks, if they are only a sample."""
    series: str | None = None
    """Equal for snapshots whose ids can be compared."""
    sequence: int | None = None
    """Rises from one snapshot of a process to the next."""
    rss: int | None = None
    """Without the pages of files."""
    live: int | None = None
    """The sampler's total."""
    has_native_memory: bool | None = None
    """False where the system forbade the search for it."""
    owned: Allocations = field(default_factory=Allocations)
    """With an interval of 1, only what the nodes' own stacks and sizes do not tell."""
    unowned: Allocations = field(default_factory=Allocations)
    """Its nodes are all the root."""
    bounds: dict[int, int] = field(default_factory=dict)
    """The most items that a node will keep."""


@dataclass
class ObjectGraph:
    strings: Sequence[str]
    type_names: Sequence[str]

    types: Numbers
    """Indexes into `type_names`."""
    names: Numbers
    ids: Numbers
    sizes: Numbers
    first_edges: Column
    """One longer than the others, so that a node's edges end where the next node's begin."""

    edge_types: bytes
    edge_names: Numbers
    """Indexes into `strings`; for elements and hidden edges, plain numbers."""
    targets: Column

    trace_ids: Numbers | None = None
    detachedness: Numbers | None = None
    traces: dict[int, AllocationStack] = field(default_factory=dict)
    locations: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """Where a node's class was defined, which tells classes of one name apart."""
    is_python: bool = False
    facts: PythonFacts = field(default_factory=PythonFacts)

    def edges_of(self, node: int) -> range:
        return range(self.first_edges[node], self.first_edges[node + 1])

    def name_of(self, node: int) -> str:
        return self.strings[self.names[node]]

    def type_of(self, node: int) -> str:
        return self.type_names[self.types[node]]

    def edge_name(self, edge: int) -> str:
        if self.edge_types[edge] in (EdgeType.ELEMENT, EdgeType.HIDDEN):
            return str(self.edge_names[edge])
        return self.strings[self.edge_names[edge]]

    def nodes_of_type(self, *names: str) -> Column:
        wanted = bytes(name in names for name in self.type_names)
        return columns.where(columns.gather(wanted, self.types, "B") if any(wanted) else b"")

    @cached_property
    def allocations(self) -> Allocations:
        owned, interval = self.facts.owned, self.facts.interval
        if (
            not self.traces
            or self.trace_ids is None
            or (self.facts.live is not None and interval != 1)
        ):
            return owned
        traces = array("Q", self.trace_ids)
        columns.scatter(bytes(len(owned.nodes)), owned.nodes, traces)
        nodes = columns.where(traces)
        sizes, counts = columns.gather(self.sizes, nodes, "Q"), columns.filled(len(nodes), 1, "Q")
        for index, size in enumerate(sizes) if (interval or 1) > 1 else ():
            weight = objects_per_sample(size, interval)
            sizes[index], counts[index] = round(size * weight), round(weight)
        found = nodes, columns.gather(traces, nodes, "Q"), sizes, counts
        for column, more in zip(found, owned, strict=True):
            column.extend(iter(more))
        return Allocations(*found)
