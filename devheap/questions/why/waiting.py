"""Threads, asyncio tasks and greenlets that wait at one line."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from itertools import chain, takewhile
from typing import Literal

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


_Waiter = tuple[Kind, tuple[int, ...], list[int]]
"""The nodes that stand for it, such as a task and its coroutine; and its rows among the frames,
innermost first."""


def find_waiting(reaching: Reaching) -> list[Waiting]:
    """The largest groups of two or more, by what they retain."""
    graph = reaching.graph
    nodes_of, codes, files, _, lines = graph.facts.frame_columns
    own = set(filter(graph.is_own, set(codes)))
    is_own = bytes(map(own.__contains__, codes))
    # For each node, one more than its first row. A greenlet's others follow that.
    rows_of = columns.filled(len(graph.types) if nodes_of else 0)
    columns.scatter(array("I", range(len(nodes_of), 0, -1)), array("I", nodes_of[::-1]), rows_of)
    groups: dict[tuple[Kind, int, str, int], Column] = defaultdict(lambda: array("I"))
    counts: Counter[tuple[Kind, int, str, int]] = Counter()
    finders = (_threads, _tasks, _greenlets) if nodes_of else ()
    for kind, nodes, frames in chain(*(find(graph, rows_of) for find in finders)):
        row = next(filter(is_own.__getitem__, frames), frames[0])
        groups[key := (kind, codes[row], files[row], lines[row])].extend(nodes)
        counts[key] += 1
    found = []
    for key, count in counts.most_common(_MOST_GROUPS):
        if count < 2:
            break
        kind, code, file, line = key
        lost = reaching.lost_without(nodes=groups[key], trusts_c=True)
        allocations = graph.allocations
        theirs = allocations.only(columns.where(columns.gather(lost, allocations.nodes, "B")))
        size = reaching.size_of(columns.where(lost))
        sampled = frozenset(theirs.nodes)
        samples = zip(theirs.nodes, theirs.traces, strict=True)
        start = _start(graph, set(sampled.intersection(groups[key])), samples)
        place = graph.name_of(code), file, line or None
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


def _threads(graph: ObjectGraph, rows_of: Column) -> Iterator[_Waiter]:
    nodes_of, codes, *_ = graph.facts.frame_columns
    for thread in map(graph.targets.__getitem__, graph.edges_of(0)):
        if not graph.name_of(thread).startswith("<thread "):
            continue
        nodes = map(graph.targets.__getitem__, graph.edges_of(thread))
        if rows := [
            rows_of[n] - 1 for n in nodes if rows_of[n] and graph.type_of(n) == "synthetic"
        ]:
            is_threading = graph.name_of(codes[rows[-1]]) == "Thread._bootstrap"
            handle = graph.follow(nodes_of[rows[-1]], "self") if is_threading else None
            yield "thread", (thread, handle) if handle else (thread,), rows


def _objects_named(graph: ObjectGraph, nodes: Numbers, is_wanted: Callable[[str], bool]) -> Column:
    names, marks = columns.gather(graph.names, nodes), bytearray(len(graph.strings))
    for name in set(names):
        marks[name] = is_wanted(graph.strings[name])
    return columns.gather(nodes, columns.where(columns.gather(marks, names, "B")))


def _tasks(graph: ObjectGraph, rows_of: Column) -> Iterator[_Waiter]:
    found = _objects_named(graph, graph.facts.frame_columns[0], "coroutine".__eq__)
    if not found:
        return
    columns.scatter(b"\1" * len(found), found, coroutines := bytearray(len(graph.types)))
    # For each node, the first coroutine that it holds; and what it awaits, which is its last
    # operand that has a frame.
    held, awaited = columns.filled(len(graph.types)), columns.filled(len(graph.types))
    edges = columns.where(columns.gather(rows_of, graph.targets))
    sources = array("I", map(partial(bisect_right, graph.first_edges[1:]), edges))
    targets = columns.gather(graph.targets, edges)
    is_operand = columns.gather(graph.edge_types, edges, "B").tobytes().translate(_IS_INTERNAL)
    for chosen, into in (
        (columns.where(columns.gather(coroutines, targets, "B"))[::-1], held),
        (columns.where(is_operand), awaited),
    ):
        columns.scatter(columns.gather(targets, chosen), columns.gather(sources, chosen), into)
    for task in _objects_named(graph, graph.nodes_of_type("object"), lambda n: n.endswith("Task")):
        node, rows = held[task], list[int]()
        while node and len(rows) < _DEEPEST_AWAIT:
            rows.append(rows_of[node] - 1)
            node = awaited[node]
        if rows:
            yield "task", (task, held[task]), rows[::-1]


def _greenlets(graph: ObjectGraph, rows_of: Column) -> Iterator[_Waiter]:
    nodes_of = graph.facts.frame_columns[0]
    others = ("coroutine", "generator", "async_generator", "frame")
    for node in dict.fromkeys(_objects_named(graph, nodes_of, lambda name: name not in others)):
        if graph.type_of(node) == "object":
            rows = range(rows_of[node] - 1, len(nodes_of))
            yield "greenlet", (node,), list(takewhile(partial(_is_of, nodes_of, node), rows))


def _is_of(nodes_of: Numbers, node: int, row: int) -> bool:
    return nodes_of[row] == node
