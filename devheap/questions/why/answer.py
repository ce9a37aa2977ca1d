"""`why`: what holds the memory in a snapshot, and where it was allocated."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass, field
from difflib import get_close_matches

from devheap.model.object_graph import ObjectGraph
from devheap.model.records import ONLY_IF_SET
from devheap.questions.answer import Answer, Place
from devheap.questions.why import selection as selecting
from devheap.questions.why.class_names import NATIVE_MEMORY, PYTHON_NAMES
from devheap.questions.why.groups import IMPORTS, Group, Heap
from devheap.questions.why.holders import Holder, holders_of, merged, with_other_ways
from devheap.questions.why.paths import Path, PathPatterns, shortest_path
from devheap.questions.why.reaching import Reaching
from devheap.questions.why.retention import Cause, Reachability, Retention
from devheap.questions.why.stacks import AllocationSite, Stacks
from devheap.questions.why.unowned import Unowned, find_unowned
from devheap.questions.why.variables import Unused, Variable, Variables
from devheap.questions.why.views import SmallView, small_views
from devheap.questions.why.waiting import Waiting, find_waiting

_SMALLEST_SHARE = 0.01
_MANY_WAITERS = 100
_INTERPRETER_AT_START = 8 * 2**20


@dataclass
class ClassRow:
    """One class's objects in one state. `path` is the commonest way in which they are held."""

    name: str = field(metadata={"key": "class"})
    count: int
    retained: int
    native: int
    """How much of `retained` is native memory, whose owner is an estimate."""
    state: Reachability | None
    closed_by: str | None
    """In a leaked cycle, the class of the object that the collector cannot see into."""
    path: list[str]
    path_size: int
    """How much of `retained` is held by paths like that one."""
    allocated_at: Place | None
    unsure: bool
    """Whether much native memory may have gone to the wrong owner, into this row or out of it."""
    _: KW_ONLY
    steps: Path
    site: AllocationSite | None
    """`allocated_at`, with its size and caller."""
    cause: Cause | None


@dataclass
class Why(Answer):
    """What holds the memory in a snapshot. `total`, `live` and `rss` are of the whole process."""

    total: int
    live: int | None
    """The sampler's total."""
    rss: int | None
    selected: int
    """The bytes in objects that are new, or that the line allocated."""
    rows: list[ClassRow]
    unowned: list[Unowned]
    waiting: list[Waiting]
    views: list[SmallView]
    holders: list[Holder] | None = field(metadata=ONLY_IF_SET)
    variables: list[Variable] | None = field(metadata=ONLY_IF_SET)
    unused: Unused | None = field(metadata=ONLY_IF_SET)
    _: KW_ONLY
    in_libraries: int
    """With `variables`: what only the frames of libraries keep alive."""
    peak: int | None
    moment: str | None
    command: list[str]
    interval: int
    """1 unless the objects that have stacks are a sample."""
    has_native_memory: bool | None
    lacks_stacks: bool
    objects: int
    unowned_total: int
    states: Counter[Reachability | None]
    """Of the selected bytes, those that are not reachable."""
    line: tuple[str, int] | None
    class_name: str | None
    is_comparison: bool
    freed: int
    similar_names: list[str]
    """If no class has the name that was asked for."""

    @property
    def older_than_sampler(self) -> int:
        """The bytes in objects that have no line, if they are far more than usual."""
        older = self.total + self.unowned_total - self.live if self.live else 0
        return older if older > max(self.total / 3, _INTERPRETER_AT_START) else 0

    @property
    def misses_the_peak(self) -> bool:
        """Whether most of the run's memory had been freed before the snapshot was taken."""
        freed = (self.peak or 0) - (self.live or 0)
        return freed > max(
            (self.peak or 0) * (0.1 if self.moment == "peak" else 0.5), _INTERPRETER_AT_START
        )

    @property
    def has_notable_unused(self) -> bool:
        return bool(self.unused and self.unused.freed > self.total * 5 * _SMALLEST_SHARE)

    @property
    def notable_waiting(self) -> list[Waiting]:
        least = self.total * _SMALLEST_SHARE
        return [row for row in self.waiting if row.retained > least or row.count >= _MANY_WAITERS]

    @property
    def misses_most_of_rss(self) -> bool:
        return bool(self.rss and self.rss > max(2**26, 2 * (self.total + self.unowned_total)))

    @property
    def notable_states(self) -> dict[Reachability | None, int]:
        least = self.selected * _SMALLEST_SHARE
        return {state: size for state, size in self.states.items() if size > least}

    @property
    def notable_unowned(self) -> list[Unowned]:
        """Without the little that the interpreter always keeps for itself."""
        whole = self.selected + sum(each.size for each in self.unowned)
        least = max(whole * _SMALLEST_SHARE, 0 if self.line else 8 * self.interval)
        return [each for each in self.unowned if each.size > least]


def find_why(
    graph: ObjectGraph,
    *,
    old: ObjectGraph | None = None,
    line: tuple[str, int] | None = None,
    name: str | None = None,
    limit: int = 10,
    variables: bool = False,
) -> Why:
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

    states: Counter[Reachability | None] = Counter()
    for group in heap.groups:
        if group.state != Reachability.REACHABLE:
            states[group.state] += heap.size_of(group.members)
    total = selecting.size_of(whole)
    freed = (
        selecting.size_of(selecting.everything(old)) + selecting.size_of(new) - total if old else 0
    )
    names = dict.fromkeys(group.name for group in heap.groups)
    rows = [_row(heap, patterns, stacks, group) for group in _first_groups(groups, limit)]
    selected, has_groups = heap.sizes_before[-1], bool(groups)
    del heap, groups  # The searches below then add nothing to our peak memory.
    reaching, is_whole = Reaching(graph), not (old or line or name)
    if holders and graph.is_python:
        holders = with_other_ways(holders, reaching)
        holders = merged(holders) if name is None else holders
    finder = Variables(retention, reaching) if variables else None
    listed, unused = finder.find(limit) if finder else (None, None)
    dead = {edge for row in listed or () if row.read_later is False for edge in row.edges}
    views = small_views(patterns, reaching, dead) if is_whole else []
    return Why(
        waiting=find_waiting(reaching) if is_whole else [],
        views=[view for view in views[: limit or None] if view.retained > total * _SMALLEST_SHARE],
        variables=listed,
        unused=unused,
        in_libraries=finder.in_libraries if finder else 0,
        peak=graph.facts.peak,
        moment=graph.facts.moment,
        command=graph.facts.command,
        live=graph.facts.live,
        rss=graph.facts.rss,
        interval=graph.facts.interval or 1,
        has_native_memory=graph.facts.has_native_memory,
        lacks_stacks=graph.is_python and not graph.traces,
        class_name=name,
        total=total,
        objects=selecting.count_of(whole),
        unowned_total=whole.unowned.total(),
        states=states,
        line=line,
        is_comparison=old is not None,
        selected=selected,
        freed=freed,
        rows=rows,
        holders=holders and holders[: limit or None],
        unowned=find_unowned(graph, selection.unowned, limit),
        similar_names=get_close_matches(name, names) if name and not has_groups else [],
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
    """The imports come last, however large: users are not looking for them."""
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


def _row(heap: Heap, patterns: PathPatterns, stacks: Stacks, group: Group) -> ClassRow:
    """The path and the line both describe the members that are held in the commonest way."""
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
    steps, site = shortest_path(retention, node), next(iter(stacks.origins(by_trace)), None)
    return ClassRow(
        name=group.name,
        state=group.state,
        count=heap.count(group.members),
        retained=group.retained,
        native=group.retained if group.name.endswith(NATIVE_MEMORY) else heap.native_size(group),
        path=[step.name for step in steps],
        steps=steps,
        unsure=retention.has_unsure_owners(group.outermost, group.retained),
        path_size=sum(size for size, _ in probes[pattern]),
        allocated_at=site and Place(site.function, site.file, site.line),
        site=site,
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
