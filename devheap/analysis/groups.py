"""The classes that retain the most: how much, through what, and allocated where."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress
from typing import NamedTuple

from devheap.analysis.class_names import classify
from devheap.analysis.paths import Path, PathPatterns, shortest_path
from devheap.analysis.retention import Retention
from devheap.model.frames import CallFrame
from devheap.model.object_graph import Column, ObjectGraph, objects_per_sample
from devheap.model.ownership import is_library


@dataclass
class Group:
    """One class's objects, as positions in the dominator tree."""

    name: str
    members: Column
    outermost: Column
    """The members that no other member dominates, so that nothing counts twice."""
    retained: int


class Origin(NamedTuple):
    frame: CallFrame
    size: int
    """How much of what the group retains was allocated there; estimated if sampled."""
    caller: CallFrame | None
    """If the frame is in a library, the user's own line behind most of that."""


class Holder(NamedTuple):
    path: Path
    count: int  # type: ignore[assignment]
    retained: int


class Heap:
    def __init__(self, graph: ObjectGraph) -> None:
        self.graph = graph
        self.retention = Retention(graph)
        self.total_size = self.retention.sizes_before[-1]
        self.groups = sorted(self._group(), key=lambda group: (-group.retained, group.name))

    def _group(self) -> Iterator[Group]:
        retention = self.retention
        classes, names = classify(self.graph)
        members = [array("I") for _ in names]
        # Like DevTools, leave out what has no size of its own.
        for position, node in compress(enumerate(retention.order), retention.sizes):
            members[classes[node]].append(position)
        ends, before = retention.ends, retention.sizes_before
        for name, positions in zip(names, members, strict=True):
            outermost, retained, end = array("I"), 0, 0
            for position in positions:
                if position >= end:
                    end = ends[position]
                    retained += before[end] - before[position]
                    outermost.append(position)
            if positions:
                yield Group(name, positions, outermost, retained)

    @cached_property
    def _pieces(self) -> set[int]:
        """The nodes that only carry the rest of an object too large for one."""
        return set(self.graph.nodes_of_type("native") if self.graph.is_python else ())

    def count(self, members: Column) -> int:
        nodes = map(self.retention.order.__getitem__, members)
        return len(members) - (len(self._pieces.intersection(nodes)) if self._pieces else 0)

    def typical_path(self, group: Group) -> Path:
        """The path to the member at the middle of the group's bytes, in the dominator tree's
        order. Whatever retains more than half of the group lies on that path."""
        running = list(accumulate(map(self.retention.retained, group.outermost)))
        middle = group.outermost[bisect_left(running, group.retained / 2)]
        return shortest_path(self.retention, self.retention.order[middle])

    def holders(self, groups: list[Group]) -> list[Holder]:
        retention, patterns = self.retention, PathPatterns(self.retention)
        counts: Counter[int] = Counter()
        sizes: Counter[int] = Counter()
        for group in groups:
            first = 0
            for position in group.outermost:
                pattern = patterns.number_of(retention.order[position])
                last = bisect_left(group.members, retention.ends[position], first)
                counts[pattern] += self.count(group.members[first:last])
                sizes[pattern] += retention.retained(position)
                first = last
        return [
            Holder(patterns.paths[each], counts[each], size) for each, size in sizes.most_common()
        ]

    @cached_property
    def _samples(self) -> tuple[list[int], list[int], list[float]]:
        """The position, stack and weight of each object that has a stack."""
        graph, order = self.graph, self.retention.order
        if graph.trace_ids is None or not graph.traces:
            return [], [], []
        traces = array("Q", map(graph.trace_ids.__getitem__, order))
        positions = list(compress(range(len(order)), traces))
        sizes = (graph.sizes[order[position]] for position in positions)
        weights = [size * objects_per_sample(size, graph.interval) for size in sizes]
        return positions, list(filter(None, traces)), weights

    def origin(self, group: Group) -> Origin | None:
        positions, traces, weights = self._samples
        by_trace: dict[int, float] = {}
        at = 0
        for position in group.outermost if positions else ():
            if at < len(positions) and positions[at] < (end := self.retention.ends[position]):
                first, at = bisect_left(positions, position, at), bisect_left(positions, end, at)
                for index in range(first, at):
                    by_trace[traces[index]] = by_trace.get(traces[index], 0) + weights[index]

        by_frame: Counter[CallFrame] = Counter()
        for trace, weight in by_trace.items():
            by_frame[self.graph.traces[trace].frame] += round(weight)
        if not by_frame:
            return None
        [(frame, size)] = by_frame.most_common(1)
        callers: Counter[CallFrame] = Counter()
        for trace, weight in by_trace.items() if is_library(frame.url) else ():
            if self.graph.traces[trace].frame == frame and (caller := self._own_caller(trace)):
                callers[caller] += round(weight)
        return Origin(frame, size, callers.most_common(1)[0][0] if callers else None)

    def _own_caller(self, trace: int) -> CallFrame | None:
        while trace:
            frame, trace = self.graph.traces[trace]
            if frame.url and not is_library(frame.url):
                return frame
        return None
