"""CPU time, collections and the heap's size over one run. Times are microseconds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from devheap.model.class_statistics import ClassStatistics
from devheap.model.cpu_profile import IDLE, CpuProfile
from devheap.model.frames import CallFrame

OLDEST_GENERATION = 2
SHORTEST_IDLE = 1000
"""Microseconds. A shorter wait counts with the next one, so that it breaks no bar."""
GRAIN = 125
"""DevTools adds times up as floating-point milliseconds, where only such microseconds are exact.
With others, a bar can seem to overlap the next, and Bottom-up then loses its time."""


def on_grain(time: float) -> int:
    return round(time / GRAIN) * GRAIN


class Run(NamedTuple):
    """A stretch of one thread's CPU time, in microseconds."""

    start: int
    duration: int
    node: int
    thread: int
    gap: CallFrame
    """What the thread did since its run before, if time has passed."""


class Collection(NamedTuple):
    start: int
    duration: int
    size_before: int
    size_after: int
    collected: int
    thread: int
    generation: int
    was_counted: bool
    """Class statistics were taken."""


class TraceTotals(NamedTuple):
    """Of the whole run, including what was dropped to bound memory. Times are microseconds."""

    collections: int
    full_collections: int
    collection_time: int
    dropped_collections: int
    skipped_class_statistics: int
    dropped_class_statistics: int
    heap_size_period: int


@dataclass
class Trace:
    tree: CpuProfile
    """The nodes with their hits, and no samples."""
    runs: list[Run]
    script: str
    thread_names: dict[int, str]
    heap_sizes: list[tuple[int, int]]
    """Times and bytes."""
    collections: list[Collection]
    class_statistics: list[ClassStatistics]
    totals: TraceTotals
    notes: list[str]

    @property
    def facts(self) -> dict[str, Any]:
        """The run and the totals, as a file holds them."""
        return self.tree.facts | self.totals._asdict()


def without_samples(tree: CpuProfile) -> CpuProfile:
    """A copy that can take more nodes."""
    nodes, children = list(map(replace, tree.nodes)), tree._children.copy()
    return replace(tree, nodes=nodes, samples=[], time_deltas=[], _children=children)


def lay_out(
    runs: Iterable[Run], now: int, only_waits: bool
) -> Iterator[tuple[int | CallFrame, int]]:
    """The runs' nodes and the gaps between them, end to end from `now`, with their durations.

    With `only_waits`, any other gap counts with the next wait.
    """
    for start, duration, node, _, gap in runs:
        if start - now >= SHORTEST_IDLE and (gap is IDLE or not only_waits):
            yield gap, on_grain(start) - on_grain(now)
            now = start
        yield node, on_grain(now + duration) - on_grain(now)
        now += duration
