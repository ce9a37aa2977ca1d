"""`devheap classes`: what each full collection in a trace did to each class."""

from dataclasses import asdict
from typing import Any

from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_json, print_lines
from devheap.formats.class_statistics import read_class_history
from devheap.formats.source import display_name
from devheap.model.class_statistics import (
    AGE_COUNT,
    FEWEST_FOR_GROWTH,
    ClassStatistics,
    growing_classes,
)
from devheap.render.escaping import printable
from devheap.render.messages import report
from devheap.units import format_size, format_time

_DEFAULT_ROWS = 10


def main(arguments: list[str]) -> int:
    parser = Parser("classes")
    parser.add_argument(
        "trace", metavar="TRACE", help="from `run --trace`, or - for standard input"
    )
    parser.add_listing_options(None, "classes for each collection; 0 is all (10; in JSON, 0)")
    options = parser.parse_args(arguments)

    with showing_progress(f"reading {display_name(options.trace)}") as activity:
        history, notes = read_class_history(options.trace, activity.advance)
    for note in notes:
        report(note)
    if options.json:
        snapshots = [_as_json(statistics, options.n or None) for statistics in history]
        growing = [growth.name for growth in growing_classes(history)]
        print_json({"snapshots": snapshots, "growing": growing})
        return 0
    limit = _DEFAULT_ROWS if options.n is None else options.n or None
    lines = [line for statistics in history for line in _table(statistics, limit)]
    print_lines([*lines, *_about_growth(history)])
    return 0


def _as_json(statistics: ClassStatistics, limit: int | None) -> dict[str, Any]:
    return {
        "collection": statistics.collection,
        "time": statistics.time,
        "classes": [asdict(counts) for counts in statistics.classes[:limit]],
        "heap": statistics.heap and statistics.heap._asdict(),
        "size_classes": [
            {"block_size": size, **space._asdict()}
            for size, space in statistics.size_classes.items()
        ],
    }


def _table(statistics: ClassStatistics, limit: int | None) -> list[str]:
    lines = [f"Full collection {statistics.collection}, at {format_time(statistics.time)}"]
    if heap := statistics.heap:
        lines.append(
            f"pools: {format_size(heap.allocated_space)} in {heap.page_count:,} pages, "
            f"{format_size(heap.live_space)} live, {format_size(heap.free_space)} free, "
            f"{format_size(heap.dead_space)} just freed"
        )
    ages = ["age 0", *map(str, range(1, AGE_COUNT - 1)), f"{AGE_COUNT - 1}+"]
    rows = [["live", "size", "dead", "size", *ages, "class"]]
    for each in statistics.classes[:limit]:
        live = [f"{each.live_count:,}", format_size(each.live_size)]
        dead = [f"{each.dead_count:,}", format_size(each.dead_size)]
        rows.append([*live, *dead, *(f"{n:,}" for n in each.generations), printable(each.name)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[-1] = 0
    return [*lines, *("  ".join(map(str.rjust, row, widths)) for row in rows), ""]


def _about_growth(history: list[ClassStatistics]) -> list[str]:
    if not history:
        return ["There was no full collection; calling gc.collect() makes one."]
    if growing := growing_classes(history):
        return ["Keeps growing in the oldest bucket:"] + [
            f"  {printable(each.name)}: from {each.first_count:,} at collection "
            f"{each.first_collection} to {each.last_count:,} at collection {each.last_collection}"
            for each in growing
        ]
    if history[-1].collection < FEWEST_FOR_GROWTH:
        return [
            f"It takes {FEWEST_FOR_GROWTH} full collections to tell which classes keep growing; "
            "call gc.collect() now and then."
        ]
    return ["No class keeps growing in the oldest bucket."]
