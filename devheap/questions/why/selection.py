"""Which of a snapshot's bytes a question is about: all, the new ones, or one line's."""

from array import array
from collections import Counter
from typing import NamedTuple

from devheap import columns
from devheap.columns import Numbers
from devheap.errors import Error
from devheap.model.object_graph import Allocations, ObjectGraph
from devheap.questions.why.retention import own_sizes
from devheap.questions.why.stacks import Stacks


class SelectedBytes(NamedTuple):
    sizes: Numbers
    """For each node, how much of it counts."""
    allocations: Allocations
    unowned: Counter[int]
    """Bytes by trace id."""
    counts: dict[int, int] | None = None
    """If the nodes are a sample: how many objects each stands for."""


def everything(graph: ObjectGraph) -> SelectedBytes:
    unowned: Counter[int] = Counter()
    for trace, size in zip(graph.facts.unowned.traces, graph.facts.unowned.sizes, strict=True):
        unowned[trace] += size
    return SelectedBytes(own_sizes(graph), graph.allocations, unowned)


def new_since(old: ObjectGraph, graph: ObjectGraph) -> SelectedBytes:
    """The objects that `old` lacks, and what the others have grown by."""
    _check_comparable(old, graph)
    before, now = everything(old), everything(graph)
    old_size = dict(zip(old.ids, before.sizes, strict=True)).get
    growth = (size - old_size(id, 0) for id, size in zip(graph.ids, now.sizes, strict=True))
    sizes = array("Q", (size if size > 0 else 0 for size in growth))

    # Stacks have other numbers in the old file.
    old_stacks, stacks = Stacks(old), Stacks(graph)
    there: Counter[object] = Counter()
    for trace, size in before.unowned.items():
        there[old_stacks.frames(trace)] += size
    for trace, size in now.unowned.items():
        known = min(size, there[stack := stacks.frames(trace)])
        now.unowned[trace] -= known
        there[stack] -= known
    kept = columns.where(columns.gather(sizes, now.allocations.nodes, "Q"))
    return SelectedBytes(sizes, now.allocations.only(kept), +now.unowned)


def _check_comparable(old: ObjectGraph, graph: ObjectGraph) -> None:
    if old.is_python != graph.is_python or old.facts.series != graph.facts.series:
        raise Error(
            "these snapshots do not share their ids; take both from one process, under "
            "`devheap run` or from its own code, since `attach` forgets the ids when it leaves"
        )
    if (old.facts.sequence or 0) > (graph.facts.sequence or 0):
        raise Error("the first snapshot is the later one; name the older one first")


def allocated_by(
    graph: ObjectGraph, selection: SelectedBytes, file: str, line: int
) -> SelectedBytes:
    """What that line allocated, itself or through the functions that it called."""
    traces = Stacks(graph).passing_through(file, line)
    all = selection.allocations
    allocations = all.only(columns.where(bytes(map(traces.__contains__, all.traces))))
    sizes, counts = columns.filled(len(graph.types), 0, "Q"), {}
    for node, _, size, count in zip(*allocations, strict=True):
        sizes[node] += size
        # A large node may have many blocks, yet it is one object.
        counts[node] = max(1, min(count, round(sizes[node] / (graph.sizes[node] or 1))))
    unowned = Counter({trace: size for trace, size in selection.unowned.items() if trace in traces})
    return SelectedBytes(sizes, allocations, unowned, counts)


def size_of(selection: SelectedBytes) -> int:
    return columns.total(selection.sizes)


def count_of(selection: SelectedBytes) -> int:
    return len(columns.where(selection.sizes))
