"""Threads, asyncio tasks and greenlets that wait at one line."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

from devheap import columns
from devheap.model.object_graph import EdgeType, Frame, ObjectGraph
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


class _Waiter(NamedTuple):
    kind: Kind
    nodes: list[int]
    """What stands for it: the thread, the task or the greenlet, and its outermost coroutine."""
    frames: list[Frame]
    """Innermost first."""


def find_waiting(reaching: Reaching) -> list[Waiting]:
    """The largest groups of two or more, by what they retain."""
    graph = reaching.graph
    groups: dict[tuple[Kind, int, str, int], list[int]] = defaultdict(list)
    counts: Counter[tuple[Kind, int, str, int]] = Counter()
    for kind, nodes, frames in (*_threads(graph), *_tasks_and_greenlets(graph, reaching)):
        frame = next((each for each in frames if graph.is_own(each.code)), frames[0])
        groups[key := (kind, frame.code, frame.file, frame.line)] += nodes
        counts[key] += 1
    rows = []
    for key, count in counts.most_common(_MOST_GROUPS):
        if count < 2:
            break
        kind, code, file, line = key
        lost = reaching.lost_without(nodes=groups[key], trusts_c=True)
        allocations = graph.allocations
        theirs = allocations.only(columns.where(columns.gather(lost, allocations.nodes, "B")))
        size = reaching.size_of(columns.where(lost))
        start = _start(graph, set(groups[key]), zip(theirs.nodes, theirs.traces, strict=True))
        place = graph.name_of(code), file, line or None
        rows.append(Waiting(*place, kind, count, size, start, allocations=frozenset(theirs.nodes)))
    return sorted(rows, key=lambda row: -row.retained)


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


def _threads(graph: ObjectGraph) -> Iterator[_Waiter]:
    frames_of = graph.facts.frames_by_node
    for thread in map(graph.targets.__getitem__, graph.edges_of(0) if frames_of else ()):
        if not graph.name_of(thread).startswith("<thread "):
            continue
        nodes = map(graph.targets.__getitem__, graph.edges_of(thread))
        frames = [
            frames_of[n][0] for n in nodes if n in frames_of and graph.type_of(n) == "synthetic"
        ]
        if frames:
            is_threading = graph.name_of(frames[-1].code) == "Thread._bootstrap"
            handle = graph.follow(frames[-1].node, "self") if is_threading else None
            yield _Waiter("thread", [thread, handle] if handle else [thread], frames)


def _tasks_and_greenlets(graph: ObjectGraph, reaching: Reaching) -> Iterator[_Waiter]:
    frames_of, coroutines = graph.facts.frames_by_node, []
    for node, frames in frames_of.items():
        if (name := graph.name_of(node)) == "coroutine":
            coroutines.append(node)
        elif graph.type_of(node) == "object" and name not in (
            "generator",
            "async_generator",
            "frame",
        ):
            yield _Waiter("greenlet", [node], frames)
    for node, holders in reaching.holders_of(coroutines).items():
        if task := next((n for n, _ in holders if graph.name_of(n).endswith("Task")), None):
            frames, awaited = [], [node]
            while awaited and len(frames) < _DEEPEST_AWAIT:
                frames.append(frames_of[awaited[-1]][0])
                edges = graph.edges_of(awaited[-1])
                operands = (edge for edge in edges if graph.edge_types[edge] == EdgeType.INTERNAL)
                awaited = [n for n in map(graph.targets.__getitem__, operands) if n in frames_of]
            yield _Waiter("task", [task, node], frames[::-1])
