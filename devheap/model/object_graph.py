"""A heap snapshot's objects and references, as columns. Node 0 is the root."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from math import expm1
from typing import NamedTuple

from devheap import columns
from devheap.columns import Column, Numbers
from devheap.model.frames import CallFrame
from devheap.model.ownership import is_own_file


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


class Frame(NamedTuple):
    """Of a thread, a generator, a greenlet or a traceback. `node` has its variables."""

    node: int
    code: int
    file: str
    offset: int
    line: int


class Action(IntEnum):
    """As in _native/cpython/bytecode.h."""

    READ = 0
    WRITE = 1
    READ_GLOBAL = 2
    WRITE_GLOBAL = 3
    ATTRIBUTE = 4
    JUMP = 5
    BRANCH = 6
    STOP = 7
    DISCARD = 8
    HANDLER = 9


class Instruction(NamedTuple):
    offset: int
    action: int
    name: str
    target: int
    line: int
    """For a handler, the offset at which its range ends."""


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
    pid: int | None = None
    started: int | None = None
    """When the sampler did, in milliseconds since 1970."""
    peak: int | None = None
    """The sampler's highest total so far."""
    moment: str | None = None
    """Why it was taken now: `end`, `peak`, `level` or `asked`."""
    command: list[str] = field(default_factory=list)
    frame_columns: Sequence[Numbers] = ((),) * len(Frame._fields)
    """The fields of each `Frame`. There may be one for each of a million generators."""
    frame_files: dict[int, str] = field(default_factory=dict)
    """By their numbers in that column."""
    sources: dict[int, tuple[str, int]] = field(default_factory=dict)
    """The file and first line of each code object and module that lies outside the libraries."""
    names: dict[int, set[str]] = field(default_factory=dict)
    """The globals and attributes that those code objects use."""
    instructions: dict[int, list[Instruction]] = field(default_factory=dict)
    """Of those that have a frame."""
    views: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For a view of a large buffer: the buffer's node, and the bytes that it shows."""
    pinned: Sequence[int] = ()
    """Nodes that have more references than edges."""
    disputes: list[tuple[int, ...]] = field(default_factory=list)
    """Nodes, with the native bytes that they and another object both point to."""
    orphans: list[tuple[int, ...]] = field(default_factory=list)
    """Sampled objects with no node: their class's node, trace id, references and bytes."""

    @property
    def frames(self) -> Iterator[Frame]:
        nodes, codes, files, offsets, lines = self.frame_columns
        return map(Frame, nodes, codes, map(self.frame_files.__getitem__, files), offsets, lines)

    @cached_property
    def frames_by_node(self) -> dict[int, list[Frame]]:
        found: dict[int, list[Frame]] = {}
        for frame in self.frames:
            found.setdefault(frame.node, []).append(frame)
        return found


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

    def edges_to(self, nodes: Iterable[int]) -> Column:
        marks = columns.marked(nodes, len(self.types))
        return columns.where(columns.gather(marks, self.targets, "B"))

    def name_of(self, node: int) -> str:
        return self.strings[self.names[node]]

    def type_of(self, node: int) -> str:
        return self.type_names[self.types[node]]

    def edge_name(self, edge: int) -> str:
        if self.edge_types[edge] in (EdgeType.ELEMENT, EdgeType.HIDDEN):
            return str(self.edge_names[edge])
        return self.strings[self.edge_names[edge]]

    def follow(self, node: int, name: str) -> int | None:
        """The target of the node's first edge with this name."""
        edges = (edge for edge in self.edges_of(node) if self.edge_name(edge) == name)
        return next(map(self.targets.__getitem__, edges), None)

    def is_own(self, code: int) -> bool:
        """Whether the user wrote it. Other names in angle brackets are of generated code."""
        file = self.facts.sources.get(code, ("<",))[0]
        return is_own_file(file) or (file == "<string>" and self.facts.command == ["-c"])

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
