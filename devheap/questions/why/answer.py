"""The answer of `why`, as plain data."""

from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from devheap.model.object_graph import ObjectGraph, PythonFacts
from devheap.questions.why import selection as selecting
from devheap.questions.why.class_names import NATIVE_MEMORY, PYTHON_NAMES
from devheap.questions.why.groups import IMPORTS, Group, Heap
from devheap.questions.why.holders import Holder, holders_of, merged
from devheap.questions.why.paths import Path, PathPatterns, shortest_path
from devheap.questions.why.retention import Cause, Retention, State
from devheap.questions.why.stacks import Origin, Stacks


class Row(NamedTuple):
    name: str
    state: State | None
    count: int  # type: ignore[assignment]
    retained: int
    native: int
    """How much of `retained` is native memory, whose owner is an estimate."""
    path: Path
    path_size: int
    """How much of `retained` is held by paths like that one."""
    origin: Origin | None
    """Of those same objects."""
    cause: Cause | None
    closed_by: str | None
    """In a leaked cycle, the class of the object that hides from the collector."""


@dataclass
class Answer:
    facts: PythonFacts
    is_python: bool
    has_stacks: bool
    total: int
    """This and the next two are of the whole heap, whatever was asked."""
    objects: int
    unowned_total: int
    states: Counter[State | None]
    """Of the selected bytes, those that are not reachable."""
    line: tuple[str, int] | None
    is_comparison: bool
    selected: int
    """The bytes in objects that are new, or that the line allocated."""
    freed: int
    rows: list[Row]
    holders: list[Holder] | None
    unowned: list[Origin]
    similar_names: list[str]
    """If no class has the name that was asked for."""


def explain(
    graph: ObjectGraph,
    *,
    old: ObjectGraph | None = None,
    line: tuple[str, int] | None = None,
    name: str | None = None,
    limit: int = 10,
) -> Answer:
    """With `old`, only what is new since; with `line`, only what that allocated; with `name`, only
    that class. A limit of 0 gives every row, also those that the imports' row stands for."""
    whole = selecting.everything(graph)
    selection = new = selecting.new_since(old, graph) if old else whole
    if line:
        selection = selecting.allocated_by(graph, selection, *line)
    retention = Retention(graph)
    heap = Heap(retention, selection, fold_imports=bool(limit) and name is None and not line)
    patterns, stacks = PathPatterns(retention), Stacks(graph)
    groups = _groups_named(heap, name)
    holders = _holders(heap, patterns, groups, name) if line or name is not None else None

    states: Counter[State | None] = Counter()
    for group in heap.groups:
        if group.state != State.REACHABLE:
            states[group.state] += heap.size_of(group.members)
    total = selecting.size_of(whole)
    freed = (
        selecting.size_of(selecting.everything(old)) + selecting.size_of(new) - total if old else 0
    )
    names = dict.fromkeys(group.name for group in heap.groups)
    return Answer(
        facts=graph.facts,
        is_python=graph.is_python,
        has_stacks=bool(graph.traces),
        total=total,
        objects=selecting.count_of(whole),
        unowned_total=whole.unowned.total(),
        states=states,
        line=line,
        is_comparison=old is not None,
        selected=heap.sizes_before[-1],
        freed=freed,
        rows=[_row(heap, patterns, stacks, group) for group in _first_groups(groups, limit)],
        holders=holders and holders[: limit or None],
        unowned=stacks.origins(selection.unowned)[: limit or None],
        similar_names=get_close_matches(name, names) if name and not groups else [],
    )


def _groups_named(heap: Heap, name: str | None) -> list[Group]:
    if name is None:
        # Modules are the roots, so their row would always be first and say nothing.
        return [each for each in heap.groups if each.name != "module" or not heap.graph.is_python]
    for spelling in (name, PYTHON_NAMES.get(name), name.rpartition(".")[2]):
        if found := [group for group in heap.groups if group.name == spelling]:
            return found
    return []


def _first_groups(groups: list[Group], limit: int) -> list[Group]:
    """The imports come last, however large: nobody is looking for them."""
    imports = [group for group in groups[:limit] if group.name == IMPORTS and limit > 1]
    others = [group for group in groups if group.name != IMPORTS]
    return others[: limit - len(imports) or None] + imports


def _holders(
    heap: Heap, patterns: PathPatterns, groups: list[Group], name: str | None
) -> list[Holder]:
    order, selection = heap.retention.order, heap.selection
    if name is None and selection.counts is not None:
        sampled = ((node, count, selection.sizes[node]) for node, count in selection.counts.items())
        return merged(holders_of(patterns, sampled))
    objects = (
        (order[position], heap.count(members), heap.retained(position))
        for group in groups
        for position, members in heap.nested_members(group)
    )
    return holders_of(patterns, objects)


def _row(heap: Heap, patterns: PathPatterns, stacks: Stacks, group: Group) -> Row:
    """The path and the origin both speak of the members that are held in the commonest way."""
    retention = heap.retention

    def pattern_of(position: int) -> int:
        return patterns.number_of(retention.order[position]) if len(group.outermost) > 1 else 0

    probes: dict[int, list[tuple[int, int]]] = {}
    for position, size in heap.probes(group).items():
        probes.setdefault(pattern_of(position), []).append((size, position))
    pattern = max(probes, key=lambda each: sum(size for size, _ in probes[each]))
    node = retention.order[_middle(probes[pattern])]
    by_trace: Counter[int] = Counter()
    for position, trace, size in heap.allocation_probes(group):
        if pattern_of(position) == pattern:
            by_trace[trace] += size
    cause = retention.cause_of(node)
    return Row(
        name=group.name,
        state=group.state,
        count=heap.count(group.members),
        retained=group.retained,
        native=group.retained if group.name.endswith(NATIVE_MEMORY) else heap.native_size(group),
        path=shortest_path(retention, node),
        path_size=sum(size for size, _ in probes[pattern]),
        origin=next(iter(stacks.origins(by_trace)), None),
        cause=cause,
        closed_by=_first_on_path(retention, node) if cause == Cause.LEAKED_CYCLE else None,
    )


def _middle(probes: list[tuple[int, int]]) -> int:
    """The position at the middle of their bytes."""
    left = sum(size for size, _ in probes) / 2
    for size, position in probes:
        if (left := left - size) <= 0:
            return position
    return probes[-1][1]


def _first_on_path(retention: Retention, node: int) -> str:
    while retention.parents[retention.parents[node]]:
        node = retention.parents[node]
    return retention.graph.name_of(node)
