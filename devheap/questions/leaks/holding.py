"""Finds, in a snapshot, what holds the memory of the rows of `leaks`."""

from collections.abc import Callable

from devheap.model.notes import Note
from devheap.model.object_graph import ObjectGraph
from devheap.model.ownership import ownership_of
from devheap.questions.leaks.answer import Leaks
from devheap.questions.leaks.rows import Holding
from devheap.questions.why.holders import LineHolders
from devheap.questions.why.retention import Reachability
from devheap.questions.why.stacks import Stacks

_MOST_LEVELLED_ROWS = 10


def add_holders(leaks: Leaks, graph: ObjectGraph, as_recorded: Callable[[str], str]) -> None:
    """To the growing rows, and to the heaviest that have levelled off.

    `as_recorded` turns a row's path into the snapshot's.
    """
    if not graph.traces:
        text = "the snapshot has no stacks; for holders, take it under `devheap run`"
        leaks.notes += [Note("no-holders", text)] * (not leaks.obstacle)
        return
    levelled = [row for row in leaks.every_row if row.verdict == "levelled"]
    holders, is_own = LineHolders(graph), ownership_of(leaks.run).is_own
    for row in [*leaks.growing, *levelled[:_MOST_LEVELLED_ROWS]]:
        if not (frame := row.frame):
            continue
        file, is_growing = as_recorded(frame.url), row.verdict == "growing"
        # Memory from a deeper line of the user's own has a row of its own.
        holder = holders.of(file, frame.line, is_own if is_own(frame) else bool)
        if holder and holder.retained < row.live / row.processes / 4:
            row.holding = Holding("partial", holder.steps, holder.retained) if is_growing else None
        elif holder and holder.state == Reachability.GARBAGE:
            row.verdict, row.remark = "levelled", "garbage"
        elif holder:
            row.holder, row.bound = holder.path, holder.bound
            is_leaked = holder.state == Reachability.LEAKED
            row.holding = Holding("leaked" if is_leaked else "held", holder.steps)
        elif is_growing and row.live:
            is_there = Stacks(graph).passing_through(file, frame.line or 0)
            row.holding = Holding("unowned" if is_there else "absent")
    leaks.rows = leaks.every_row = sorted(leaks.every_row, key=lambda row: row.rank)
