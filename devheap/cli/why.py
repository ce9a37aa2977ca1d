"""`devheap why`: what holds the memory in a heap snapshot, and where it was allocated."""

import gc
from difflib import get_close_matches
from typing import Any

from devheap.analysis.class_names import PYTHON_NAMES
from devheap.analysis.groups import Group, Heap, Holder, Origin
from devheap.analysis.paths import path_text
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_json, print_lines
from devheap.formats.object_graphs import load_object_graph
from devheap.formats.source import display_name
from devheap.model.frames import CallFrame
from devheap.report.messages import report
from devheap.report.text import explanation, location, printable
from devheap.units import format_size

_INDENT = " " * 31
_OVERLAP = "Rows overlap, since one class holds another. `--class NAME` lists all that holds one."


def main(arguments: list[str]) -> int:
    parser = Parser("why")
    parser.add_argument(
        "file", metavar="SNAPSHOT", help="a .heapsnapshot or .heaptimeline, or - for standard input"
    )
    parser.add_argument(
        "--class", dest="name", metavar="NAME", help="one class, and all that holds its objects"
    )
    parser.add_listing_options(rows=10)
    options = parser.parse_args(arguments)

    gc.disable()  # We make no cycles, and each collection would visit every string.
    with showing_progress(f"reading {display_name(options.file)}") as activity:
        graph = load_object_graph(options.file, activity.advance)
        activity.label, activity.total = "finding what holds each object", None
        heap = Heap(graph)
        groups = _groups_named(heap, options.name)[: options.n or None]
        holders = heap.holders(groups)[: options.n or None] if options.name is not None else None
        origins = list(map(heap.origin, groups))

    if options.name is not None and not groups:
        similar = get_close_matches(options.name, dict.fromkeys(g.name for g in heap.groups))
        advice = f"did you mean {' or '.join(similar)}?" if similar else "`-n 0` lists every class"
        report(f"{display_name(options.file)} has no objects of class {options.name}; {advice}")
    if options.json:
        print_json(_as_json(heap, groups, origins, holders))
    elif groups:
        print_lines(_as_lines(heap, groups, origins, holders))
    return 0


def _groups_named(heap: Heap, name: str | None) -> list[Group]:
    if name is None:
        # Modules are the roots, so their row would always be first and say nothing.
        return [each for each in heap.groups if each.name != "module" or not heap.graph.is_python]
    for spelling in (name, PYTHON_NAMES.get(name), name.rpartition(".")[2]):
        if found := [group for group in heap.groups if group.name == spelling]:
            return found
    return []


def _as_json(
    heap: Heap, groups: list[Group], origins: list[Origin | None], holders: list[Holder] | None
) -> dict[str, Any]:
    rows = [
        {
            "class": group.name,
            "count": heap.count(group.members),
            "retained": group.retained,
            "path": [step.name for step in heap.typical_path(group)],
            "allocated_at": origin
            and {
                "function": origin.frame.function_name or None,
                "file": origin.frame.url or None,
                "line": origin.frame.line,
            },
        }
        for group, origin in zip(groups, origins, strict=True)
    ]
    if holders is None:
        return {"rows": rows}
    listed = [
        {"path": [step.name for step in path], "count": count, "retained": retained}
        for path, count, retained in holders
    ]
    return {"rows": rows, "holders": listed}


def _as_lines(
    heap: Heap, groups: list[Group], origins: list[Origin | None], holders: list[Holder] | None
) -> list[str]:
    def numbers(retained: int, count: int) -> str:
        return f"{format_size(retained):>11} {retained / heap.total_size:6.1%} {count:>10,}  "

    heading = f"{'retained':>11} {'%':>6} {'count':>10}  "
    objects = sum(heap.count(group.members) for group in heap.groups)
    lines = [f"{format_size(heap.total_size)} in {objects:,} objects", "", heading + "class"]
    for group, origin in zip(groups, origins, strict=True):
        lines.append(numbers(group.retained, heap.count(group.members)) + printable(group.name))
        lines.append(f"{_INDENT}  held as {printable(path_text(heap.typical_path(group)))}")
        if origin:
            about = "about " if (heap.graph.interval or 1) > 1 else ""
            size = format_size(min(origin.size, group.retained))
            lines.append(f"{_INDENT}  {about}{size} allocated in {_place(origin.frame)}")
            if origin.caller:
                lines.append(f"{_INDENT}    called from {_place(origin.caller)}")
    if holders:
        lines += ["", heading + "held as"]
        lines += [
            numbers(retained, count) + printable(path_text(path))
            for path, count, retained in holders
        ]
    if holders is None and len(groups) > 1:
        lines += ["", _OVERLAP]
    if not heap.graph.traces and heap.graph.is_python:
        lines += ["", "For the lines that allocated these, take the snapshot under `devheap run`."]
    return lines


def _place(frame: CallFrame) -> str:
    name = printable(frame.function_name or "(anonymous)")
    return f"{name} {location(frame.url, frame.line)} {explanation(frame.url)}".rstrip()
