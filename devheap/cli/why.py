"""`devheap why`: what holds the memory in a heap snapshot, and where it was allocated."""

import argparse
import gc

from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_json, print_lines
from devheap.errors import Error
from devheap.formats.object_graphs import load_object_graph
from devheap.formats.source import display_name
from devheap.questions.why.answer import Answer, explain
from devheap.render.messages import report
from devheap.render.text import why as holders


def main(arguments: list[str]) -> int:
    parser = Parser("why")
    parser.add_argument(
        "old", metavar="OLD", nargs="?", help="an earlier snapshot: show only what is new since"
    )
    parser.add_argument(
        "file", metavar="SNAPSHOT", help="a .heapsnapshot or .heaptimeline, or - for standard input"
    )
    parser.add_argument(
        "--class", dest="name", metavar="NAME", help="one class, and all that holds its objects"
    )
    parser.add_argument(
        "--line",
        metavar="FILE:LINE",
        type=_line,
        help="only what this line and its calls allocated",
    )
    parser.add_listing_options(rows=10)
    options = parser.parse_intermixed_args(arguments)

    gc.disable()  # We make no cycles, and each collection would visit every string.
    name = display_name(options.file)
    with showing_progress(f"reading {name}") as activity:
        old = None if options.old is None else load_object_graph(options.old, activity.advance)
        graph = load_object_graph(options.file, activity.advance)
        if options.line and not graph.traces:
            raise Error(f"{name} has no stacks for --line; take it under `devheap run`")
        activity.label, activity.total = "finding what holds each object", None
        answer = explain(graph, old=old, line=options.line, name=options.name, limit=options.n)

    if lack := _lack(answer, options.name):
        report(f"{name} has {lack}")
    if options.json:
        print_json(holders.as_json(answer))
    elif not lack:
        print_lines(holders.as_text(answer))
    return 0


def _line(text: str) -> tuple[str, int]:
    file, _, line = text.rpartition(":")
    if not (file and line.isascii() and line.isdecimal() and len(line) < 10):
        raise argparse.ArgumentTypeError(f"{text!r} is not a place; write it like app.py:12")
    return file, int(line)


def _lack(answer: Answer, name: str | None) -> str:
    if answer.line and not (answer.selected or answer.unowned):
        return "no live memory from {}:{}; `devheap top` on it lists the lines that have".format(
            *answer.line
        )
    if name is not None and not answer.rows:
        similar = " or ".join(answer.similar_names)
        advice = f"did you mean {similar}?" if similar else "`-n 0` lists every class"
        return f"no objects of class {name}; {advice}"
    return ""
