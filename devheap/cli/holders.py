"""`--snapshot` of `leaks` and `report`: from a profile's rows to what holds their memory."""

import argparse
import os

from devheap.cli.progress import showing_progress
from devheap.formats.object_graphs import load_object_graph
from devheap.model.frames import CallFrame
from devheap.model.notes import Note
from devheap.model.object_graph import ObjectGraph
from devheap.model.ownership import Ownership, is_under
from devheap.model.profile import Profile
from devheap.questions.leaks.findings import Findings
from devheap.questions.story import Holder, Holders
from devheap.questions.why.answer import explain
from devheap.questions.why.holders import LineHolders
from devheap.questions.why.paths import without_keys
from devheap.questions.why.retention import State
from devheap.questions.why.stacks import Stacks
from devheap.render.escaping import location
from devheap.render.text import why as wording
from devheap.units import format_size

_MOST_OTHER_ROWS = 10
_MOST_CLASSES = 8
_LEAKED = "leaked: nothing reaches it, and no collection will free it"
_UNOWNED = "no object in the snapshot leads to it: C code holds it, or has leaked it"
_ABSENT = "the snapshot has nothing from this line: it is C code, or ran in another process"


def read_snapshot(path: str) -> ObjectGraph:
    with showing_progress(f"reading {path}") as activity:
        return load_object_graph(path, activity.advance)


def name_holders(
    findings: Findings, graph: ObjectGraph, profile: Profile, options: argparse.Namespace
) -> None:
    """Of the growing rows, and of the heaviest that have levelled off."""
    levelled = [row for row in findings.rows if row.verdict == "levelled"]
    rows = [*findings.growing, *levelled[:_MOST_OTHER_ROWS]]
    if not graph.traces:
        text = (
            f"{location(options.snapshot)} has no stacks; for holders, take it under `devheap run`"
        )
        findings.notes.append(Note("no-holders", text))
        return
    holders, ownership = LineHolders(graph), Ownership(profile)
    with showing_progress("finding holders"):
        for row in rows:
            if not (place := row.line):
                continue
            file = _as_recorded(place.url, options.map_path)
            # Memory from a deeper line of the user's own has a row of its own.
            is_apart = ownership.is_own if ownership.is_own(place) else _is_any
            holder = holders.of(file, place.line, is_apart)
            if holder and holder.retained < row.live / row.processes / 4:
                part = f"only {format_size(holder.retained)} of it has one holder, {holder.text}"
                row.holding = part if row.verdict == "growing" else ""
            elif holder and holder.state == State.GARBAGE:
                row.verdict, row.remark = "levelled", "garbage"
            elif holder:
                row.holder, row.bound = holder.names, holder.bound
                is_leaked = holder.state == State.LEAKED
                row.holding = _LEAKED if is_leaked else f"held as {holder.text}"
            elif row.verdict == "growing" and row.live:
                is_there = Stacks(graph).passing_through(file, place.line or 0)
                row.holding = _UNOWNED if is_there else _ABSENT
    findings.sort()


def _is_any(frame: CallFrame) -> bool:
    return True


def _as_recorded(file: str, mapped: list[tuple[str, str]]) -> str:
    """`--map-path` has changed the profile's paths, but not the snapshot's."""
    for old, new in mapped:
        for spelt in (new, os.path.abspath(new)):
            if is_under(file, spelt):
                return os.path.normpath(os.path.join(old, file[len(spelt) :].lstrip("/")))
    return file


def for_page(graph: ObjectGraph) -> Holders:
    """`why`'s answer, with no key of the program's in it."""
    with showing_progress("finding holders"):
        answer = explain(graph, limit=_MOST_CLASSES)
    rows = [
        Holder(
            row.name,
            row.count,
            row.retained,
            str(row.state or State.REACHABLE),
            [
                line.strip()
                for line in wording.remarks(answer, row._replace(path=without_keys(row.path)))
            ],
        )
        for row in answer.rows
    ]
    rows += [
        Holder(
            "memory that no object leads to",
            None,
            each.size,
            "unowned",
            [f"allocated at {wording.place(each.frame)}"],
        )
        for each in wording.notable_unowned(answer)
    ]
    return Holders(wording.coverage(answer), sorted(rows, key=lambda row: -row.retained))
