"""Finds, in a snapshot, what holds the memory of the rows of `leaks`."""

import shlex
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from devheap.model.notes import Note
from devheap.model.object_graph import ObjectGraph
from devheap.model.ownership import ownership_of
from devheap.questions.leaks.answer import Leaks
from devheap.questions.leaks.rows import Holding, LeakRow
from devheap.questions.why.holders import (
    Held,
    container_of,
    fork_of,
    holders_of,
    merged,
    with_other_ways,
)
from devheap.questions.why.keeping import kept_at
from devheap.questions.why.paths import PathPatterns
from devheap.questions.why.reaching import Reaching
from devheap.questions.why.retention import Reachability, Routes
from devheap.questions.why.stacks import Stacks
from devheap.questions.why.unowned import find_unowned
from devheap.questions.why.waiting import Waiting, find_waiting

_MOST_OTHER_ROWS = 10
_MOST_HOLDERS = 5
_SMALLEST_SHARE = 0.1


def add_holders(leaks: Leaks, graph: ObjectGraph, as_recorded: Callable[[str], str]) -> None:
    """To the growing rows, and to the heaviest others that are not of start-up.

    `as_recorded` turns a row's path into the snapshot's.
    """
    if not graph.traces:
        text = "the snapshot has no stacks; for holders, take it under `devheap run`"
        leaks.notes += [Note("no-holders", text)] * (not leaks.obstacle)
        return
    others = [row for row in leaks.every_row if row.verdict not in ("growing", "startup")]
    search, is_own = _Search(graph), ownership_of(leaks.run).is_own
    for row in [*leaks.growing, *others[:_MOST_OTHER_ROWS]]:
        if (frame := row.frame) and frame.url and frame.line:
            line = as_recorded(frame.url), frame.line
            # Memory from a deeper line of the user's own has a row of its own.
            search.explain(
                row, line, Stacks(graph).passing_through(*line, is_own if is_own(frame) else bool)
            )
    leaks.notes += _about_mismatch(leaks, graph)
    leaks.rows = leaks.every_row = sorted(leaks.every_row, key=lambda row: row.rank)


class _Search:
    def __init__(self, graph: ObjectGraph) -> None:
        self._graph, self._reaching = graph, Reaching(graph)

    @cached_property
    def _patterns(self) -> PathPatterns:
        return PathPatterns(Routes(self._graph))

    @cached_property
    def _waiting(self) -> list[Waiting]:
        return find_waiting(self._reaching)

    def explain(self, row: LeakRow, line: tuple[str, int], traces: set[int]) -> None:
        graph = self._graph
        samples = zip(*graph.allocations, strict=True) if traces else ()
        held = [(node, count, size) for node, trace, size, count in samples if trace in traces]
        unowned: Counter[int] = Counter()
        for _, trace, size, _ in zip(*graph.facts.unowned, strict=True):
            unowned[trace] += size * (trace in traces)
        owned = sum(size for _, _, size in held)
        found, expected = owned + unowned.total(), max(row.live, row.held) / row.processes
        if found and found >= expected / 4:
            if owned >= unowned.total():
                self._find_holders(row, line, held)
            else:
                orphans = find_unowned(graph, +unowned)[0]
                row.holding = Holding("unowned", orphans=orphans if orphans.class_name else None)
        if found < expected / 2 and row.verdict != "levelled":
            row.holding = (row.holding or Holding("absent"))._replace(only=found)

    def _find_holders(self, row: LeakRow, line: tuple[str, int], held: list[Held]) -> None:
        size = sum(each[2] for each in held)
        holders = merged(holders_of(self._patterns, held))
        if holders[0].state == Reachability.GARBAGE and holders[0].retained > size / 2:
            row.verdict = "levelled" if row.verdict == "growing" else row.verdict
            row.remark = "garbage"
            return
        if row.remark == "uncollected":
            row.verdict, row.remark = "growing", None
        first, *rest = merged(with_other_ways(holders, self._reaching))
        rest = [each for each in rest if each.retained >= size * _SMALLEST_SHARE]
        ways = [way for each in (first, *rest) for way in (each.way, *each.others)]
        row.holders = list({way.steps: way for way in ways}.values())[:_MOST_HOLDERS]
        row.holder = first.path
        row.bound = first.bound if all(way.bound is not None for way in ways) else None
        container = container_of(first) or fork_of(first)[0][-1]
        row.kept_at = kept_at(first.routes, container, first.examples[0][0], line)
        groups = (
            group
            for group in self._waiting
            if sum(size for node, _, size in held if node in group.allocations) > size / 2
        )
        if waiting := next(groups, None):
            row.kept_at = waiting.started_at or row.kept_at
        row.holding = Holding("held", first.steps, first.retained / size, waiting=waiting)
        if first.state == Reachability.LEAKED:
            row.holding = row.holding._replace(kind="leaked")


def _about_mismatch(leaks: Leaks, graph: ObjectGraph) -> list[Note]:
    """Says why the snapshot lacks most of a row that matters, and how to take one that does not."""
    facts, program = graph.facts, leaks.run.command[1:]
    rows = leaks.growing or leaks.every_row[:1]
    lacking = [row for row in rows if row.holding and row.holding.only is not None]
    row = next(iter(lacking or rows), None)
    pids = (row and row.pids) or ([leaks.run.pid] if leaks.processes == 1 and leaks.run.pid else [])
    is_other = bool(facts.pid and pids and facts.pid not in pids)
    if not (row and lacking):
        text = f"the snapshot is of process {facts.pid}, so its holders are not this run's own"
        return [Note("other-process", text)] * (is_other and leaks.processes == 1)
    command = "devheap run --snapshot peak.heapsnapshot --snapshot-at peak"
    command += f" {shlex.join(program) or 'PROGRAM'}"
    if leaks.processes > 1 and row.pids:
        command = f"devheap dump {row.pids[0]} -o S.heapsnapshot, while that process runs"
    if is_other and facts.command and program and facts.command != program:
        cause = f"is of another program, {shlex.join(facts.command)}"
    elif is_other:
        cause = f"is of another process, {facts.pid}"
    else:
        cause = "came too late" if facts.moment == "end" else "was taken at another time"
    which = "the first row" if lacking == rows[:1] else f"{len(lacking)} of the growing rows"
    text = f"the snapshot lacks most of {which}, because it {cause}; take the right one: {command}"
    return [Note("wrong-snapshot", text)]
