"""A heap snapshot's objects and references, as columns. Node 0 is the root."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from math import expm1
from typing import NamedTuple, TypeAlias

from devheap.model.frames import CallFrame

Column: TypeAlias = "array[int]"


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


class Trace(NamedTuple):
    """An allocation stack: its innermost frame, and the id of the rest, or 0."""

    frame: CallFrame
    parent: int


@dataclass
class ObjectGraph:
    strings: Sequence[str]
    type_names: Sequence[str]

    types: Column
    """Indexes into `type_names`."""
    names: Column
    ids: Column
    sizes: Column
    first_edges: Column
    """One longer than the others, so that a node's edges end where the next node's begin."""

    edge_types: bytes
    edge_names: Column
    """Indexes into `strings`; for elements and hidden edges, plain numbers."""
    targets: Column

    trace_ids: "Column | None" = None
    detachedness: "Column | None" = None
    traces: dict[int, Trace] = field(default_factory=dict)
    locations: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """Where a node's class was defined, which tells classes of one name apart."""
    is_python: bool = False
    interval: int | None = None
    """The mean bytes between the objects that have stacks, if they are only a sample."""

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

    def nodes_of_type(self, *names: str) -> list[int]:
        wanted = {index for index, name in enumerate(self.type_names) if name in names}
        if wanted.isdisjoint(self.types):
            return []
        return [node for node, type in enumerate(self.types) if type in wanted]
