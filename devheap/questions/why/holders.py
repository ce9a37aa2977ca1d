"""What holds a set of objects: their paths, with `[*]` for any key or index."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

from devheap.model.frames import CallFrame
from devheap.model.object_graph import EdgeType, ObjectGraph
from devheap.questions.why.paths import Path, PathPatterns
from devheap.questions.why.retention import Reachability, Retention
from devheap.questions.why.stacks import Stacks

# As cachetools, urllib3, queue and their like name it.
_BOUND_ATTRIBUTE = re.compile(r"(_[A-Za-z]+_)?_?max_?(size|len)")
_MOST_ATTRIBUTES = 64
_MOST_STEPS = 64


@dataclass
class Holder:
    """Objects that are held in one way. `bound` is the most items that their container keeps."""

    path: list[str] = field(init=False)
    count: int
    retained: int
    state: Reachability | None
    bound: int | None
    _: KW_ONLY
    steps: Path

    def __post_init__(self) -> None:
        self.path = [step.name for step in self.steps]


def holders_of(patterns: PathPatterns, objects: Iterable[tuple[int, int, int]]) -> list[Holder]:
    """From each object's node, count and size; the heaviest first."""
    retention, examples = patterns.retention, dict[int, int]()
    counts: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for node, count, size in objects:
        examples[pattern := patterns.number_of(node)] = node
        counts[pattern] += count
        sizes[pattern] += size
    return [
        Holder(
            counts[pattern],
            size,
            retention.state_of(examples[pattern]),
            bound_above(retention, examples[pattern]),
            steps=patterns.paths[pattern],
        )
        for pattern, size in sizes.most_common()
    ]


def bound_above(retention: Retention, node: int) -> int | None:
    """The bound of the nearest bounded container that holds the node, unless an unbounded list
    or dict lies between: a queue of ten lists does not limit what those lists hold."""
    graph, collections = retention.graph, 0
    for _ in range(_MOST_STEPS if graph.is_python else 0):
        if not 0 < (node := retention.parents[node]) < len(graph.types):
            break
        if (bound := graph.facts.bounds.get(node)) is not None:
            return bound if collections == 0 else None
        if (bound := _bound_attribute(graph, node)) is not None:
            return bound if collections == 1 else None  # That one is the container's own storage.
        collections += _is_large_collection(graph, node)
    return None


def _is_large_collection(graph: ObjectGraph, node: int) -> bool:
    """A small one is taken to be a record, such as a request's JSON."""
    return len(graph.edges_of(node)) > _MOST_ATTRIBUTES and graph.name_of(node)[:1] != "<"


def _bound_attribute(graph: ObjectGraph, node: int) -> int | None:
    if graph.name_of(node) == "dict" or graph.name_of(node).startswith("<"):
        return None
    for edge in graph.edges_of(node)[-_MOST_ATTRIBUTES:]:
        target = graph.targets[edge]
        if graph.edge_types[edge] == EdgeType.PROPERTY and graph.type_of(target) == "int":
            value = graph.name_of(target)
            if _BOUND_ATTRIBUTE.fullmatch(graph.edge_name(edge)) and re.fullmatch(
                "[0-9]{1,18}", value
            ):
                return int(value) or None
    return None


class LineHolders:
    """Goes from a line of a profile to what holds the memory that it allocated."""

    def __init__(self, graph: ObjectGraph) -> None:
        self._graph = graph

    @cached_property
    def _patterns(self) -> PathPatterns:
        return PathPatterns(Retention(self._graph))

    def of(
        self,
        file: str | None,
        line: int | None,
        is_apart: Callable[[CallFrame], bool] | None = None,
    ) -> Holder | None:
        """What holds most of it, with what the line's calls allocated. None if no object has any.

        Paths that differ only below a list or dict count as one, and end there. Calls that
        go through a frame which `is_apart` are left out.
        """
        traces = Stacks(self._graph).passing_through(file, line, is_apart) if file and line else ()
        rows = [row for row in zip(*self._graph.allocations, strict=True) if row[1] in traces]
        found = rows and holders_of(
            self._patterns, ((n, count, size) for n, _, size, count in rows)
        )
        return merged(found)[0] if found else None


def merged(holders: list[Holder]) -> list[Holder]:
    """Joins the holders that share their first container, under what their paths have in common."""
    families: dict[Path, list[Holder]] = {}
    for holder in holders:
        items = (index for index, name in enumerate(holder.path, 1) if name == "[*]")
        families.setdefault(holder.steps[: next(items, None)], []).append(holder)
    return sorted(map(_joined, families.values()), key=lambda holder: -holder.retained)


def _joined(family: list[Holder]) -> Holder:
    path = family[0].steps
    while any(holder.steps[: len(path)] != path for holder in family):
        path = path[:-1]
    count, size = sum(each.count for each in family), sum(each.retained for each in family)
    return replace(family[0], steps=path, count=count, retained=size)
