"""Threads, asyncio tasks and greenlets that wait at one line."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

from devheap import columns
from devheap.columns import Column, Numbers
from devheap.model.object_graph import EdgeType, ObjectGraph
from devheap.questions.answer import Place
from devheap.questions.why.reaching import Reaching
from devheap.questions.why.stacks import Stacks

Kind = Literal["thread", "task", "greenlet"]

_STARTERS = frozenset(
    [
        "Thread.__init__",
        "Thread.start",
        "Timer.__init__",
        "create_task",
        "ensure_future",
        "gather",
        "BaseEventLoop.create_task",
        "TaskGroup.create_task",
        "spawn",
        "spawn_n",
        "Greenlet.spawn",
    ]
)
_IS_INTERNAL = bytes(type == EdgeType.INTERNAL for type in range(256))
_MOST_GROUPS = 5
_DEEPEST_AWAIT = 1000


@dataclass
class Waiting(Place):
    """The place is the innermost line of the user's own code, if they have one."""

    kind: Kind
    count: int
    retained: int
    """What would be freed if they all ended."""
    started_at: Place | None
    """Null if none of them was sampled."""
    _: KW_ONLY
    allocations: frozenset[int] = field(repr=False)
    """The sampled nodes among what they retain."""


class _Waiters(NamedTuple):
    """Of one kind, as parallel columns."""

    nodes: Numbers
    partners: Numbers
    """Another node that stands for it, such as a task's coroutine; or the same again."""
    rows: Numbers
    """Of the frame in which it waits."""


class _Frames:
    """Rows count from 1 here, so that 0 is none."""

    def __init__(self, graph: ObjectGraph) -> None:
        self.nodes, codes, files, _, lines = graph.facts.frame_columns
        self.codes, self.files, self.lines = (
            array("Q", [0]) + array("Q", each) for each in (codes, files, lines)
        )
        own = columns.marked(filter(graph.is_own, columns.distinct(codes)), len(graph.types))
        self.is_own = columns.gather(own, self.codes, "B")
        self.first_rows = columns.filled(len(graph.types))
        """By node. A greenlet's other rows follow its first."""
        rows = columns.counting(len(self.codes))
        columns.scatter(rows[:0:-1], self.nodes[::-1], self.first_rows)

    def waiters(self, found: Iterable[tuple[int, int, Sequence[int]]]) -> _Waiters:
        """From each one's node, partner and rows, innermost first."""
        is_own = self.is_own.__getitem__
        chosen = [(*nodes, next(filter(is_own, rows), rows[0])) for *nodes, rows in found]
        return _Waiters(*zip(*chosen, strict=True)) if chosen else _Waiters((), (), ())

    def places(self, rows: Numbers) -> Iterator[tuple[int, ...]]:
        fields = self.codes, self.files, self.lines
        return zip(*(columns.gather(each, rows, "Q") for each in fields), strict=True)


def find_waiting(reaching: Reaching) -> list[Waiting]:
    """The largest groups of two or more, by what they retain."""
    graph = reaching.graph
    if not graph.facts.frame_columns[0]:
        return []
    frames = _Frames(graph)
    kinds: dict[Kind, _Waiters] = {
        "thread": frames.waiters(_threads(graph, frames)),
        "task": _tasks(graph, frames),
        "greenlet": frames.waiters(_greenlets(graph, frames)),
    }
    counts = Counter(
        {
            (kind, place): count
            for kind, waiters in kinds.items()
            for place, count in Counter(frames.places(waiters.rows)).items()
            if count > 1
        }
    )
    found = []
    for (kind, (code, file, line)), count in counts.most_common(_MOST_GROUPS):
        *parts, rows = kinds[kind]
        chosen = columns.where(bytes(map((code, file, line).__eq__, frames.places(rows))))
        nodes = columns.gather(parts[0], chosen) + columns.gather(parts[1], chosen)
        lost = reaching.lost_without(nodes=nodes, trusts_c=True)
        allocations = graph.allocations
        theirs = allocations.only(columns.where(columns.gather(lost, allocations.nodes, "B")))
        size = reaching.size_of(columns.where(lost))
        sampled = frozenset(theirs.nodes)
        samples = zip(theirs.nodes, theirs.traces, strict=True)
        start = _start(graph, set(sampled.intersection(nodes)), samples)
        place = graph.name_of(code), graph.facts.frame_files[file], line or None
        found.append(Waiting(*place, kind, count, size, start, allocations=sampled))
    return sorted(found, key=lambda row: -row.retained)


def _start(graph: ObjectGraph, nodes: set[int], samples: Iterator[tuple[int, int]]) -> Place | None:
    """The user's line that made the waiters, by the samples of them and of their parts."""
    stacks, lines = Stacks(graph), Counter[tuple[str, str, int | None]]()
    is_thread = {node for node in nodes if graph.name_of(node).startswith("<thread ")}
    found = Counter((trace, node in nodes) for node, trace in samples if node not in is_thread)
    for (trace, is_waiter), count in found.items():
        frames = stacks.frames(trace)
        own = next((at for at, frame in enumerate(frames) if stacks.is_own(frame)), None)
        names = (frame.function_name for frame in frames[:own])
        if own is not None and (is_waiter or not _STARTERS.isdisjoint(names)):
            lines[frames[own][:3]] += count
    return Place(*lines.most_common(1)[0][0]) if lines else None


def _threads(graph: ObjectGraph, frames: _Frames) -> Iterator[tuple[int, int, list[int]]]:
    for thread in map(graph.targets.__getitem__, graph.edges_of(0)):
        if not graph.name_of(thread).startswith("<thread "):
            continue
        nodes = map(graph.targets.__getitem__, graph.edges_of(thread))
        nodes_with_rows = [
            node for node in nodes if frames.first_rows[node] and graph.type_of(node) == "synthetic"
        ]
        if rows := [frames.first_rows[node] for node in nodes_with_rows]:
            is_threading = graph.name_of(frames.codes[rows[-1]]) == "Thread._bootstrap"
            handle = graph.follow(nodes_with_rows[-1], "self") if is_threading else None
            yield thread, handle or thread, rows


def _objects_named(graph: ObjectGraph, nodes: Numbers, is_wanted: Callable[[str], bool]) -> Column:
    names = columns.gather(graph.names, nodes)
    wanted = (name for name in columns.distinct(names) if is_wanted(graph.strings[name]))
    marks = columns.marked(wanted, len(graph.strings))
    return columns.gather(nodes, columns.where(columns.gather(marks, names, "B")))


def _links(graph: ObjectGraph, frames: _Frames, coroutines: Column) -> tuple[Column, Column]:
    """For each node, the first coroutine that it holds; and what it awaits, which is its last
    operand that has a frame."""
    count = len(graph.types)
    held, awaited = columns.filled(count), columns.filled(count)
    edges = graph.edges_to(frames.nodes)
    targets = columns.gather(graph.targets, edges)
    # As many nodes' edges end at or before an edge as its owner's number.
    owners = columns.sorting_order(graph.first_edges[1:], len(graph.targets) + 1)[1]
    owners = columns.gather(owners, edges)
    is_coroutine = columns.gather(columns.marked(coroutines, count), targets, "B")
    is_operand = columns.gather(graph.edge_types, edges, "B").tobytes().translate(_IS_INTERNAL)
    for chosen, into in (
        (columns.where(is_coroutine)[::-1], held),
        (columns.where(is_operand), awaited),
    ):
        columns.scatter(columns.gather(targets, chosen), columns.gather(owners, chosen), into)
    return held, awaited


def _tasks(graph: ObjectGraph, frames: _Frames) -> _Waiters:
    """Follows the awaits of all of them at once, since there may be a million."""
    if not (coroutines := _objects_named(graph, frames.nodes, "coroutine".__eq__)):
        return _Waiters((), (), ())
    held, awaited = _links(graph, frames, coroutines)
    tasks = _objects_named(graph, columns.where(held), lambda name: name.endswith("Task"))
    nodes = outermost = columns.gather(held, tasks)
    numbers, innermost = columns.counting(len(tasks)), columns.filled(len(tasks))
    innermost_own = innermost[:]
    for _ in range(_DEEPEST_AWAIT):
        rows = columns.gather(frames.first_rows, nodes)
        columns.scatter(rows, numbers, innermost)
        _copy_where(columns.gather(frames.is_own, rows, "B"), rows, numbers, innermost_own)
        nodes = columns.gather(awaited, nodes)
        if not (go_on := columns.where(nodes)):
            break
        nodes, numbers = columns.gather(nodes, go_on), columns.gather(numbers, go_on)
    _copy_where(innermost_own, innermost_own, columns.counting(len(tasks)), innermost)
    return _Waiters(tasks, outermost, innermost)


def _copy_where(condition: Numbers, values: Numbers, indexes: Numbers, into: Column) -> None:
    chosen = columns.where(condition)
    columns.scatter(columns.gather(values, chosen), columns.gather(indexes, chosen), into)


def _greenlets(graph: ObjectGraph, frames: _Frames) -> Iterator[tuple[int, int, range]]:
    others = ("coroutine", "generator", "async_generator", "frame")
    counts = Counter(_objects_named(graph, frames.nodes, lambda name: name not in others))
    for node, count in counts.items():
        if graph.type_of(node) == "object":
            yield node, node, range(first := frames.first_rows[node], first + count)
