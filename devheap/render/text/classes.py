"""A table of classes for each full collection."""

from devheap.model.class_statistics import AGE_COUNT
from devheap.questions.classes import FEWEST_FOR_GROWTH, Classes, FullCollection
from devheap.render.escaping import printable
from devheap.units import format_size, format_time


def classes_as_text(answer: Classes) -> list[str]:
    return [line for each in answer.snapshots for line in _table(each)] + _about_growth(answer)


def _table(statistics: FullCollection) -> list[str]:
    lines = [f"Full collection {statistics.collection}, at {format_time(statistics.time)}"]
    if heap := statistics.heap:
        lines.append(
            f"pools: {format_size(heap['allocated_space'])} in {heap['page_count']:,} pages, "
            f"{format_size(heap['live_space'])} live, {format_size(heap['free_space'])} free, "
            f"{format_size(heap['dead_space'])} just freed"
        )
    ages = ["age 0", *map(str, range(1, AGE_COUNT - 1)), f"{AGE_COUNT - 1}+"]
    rows = [["live", "size", "dead", "size", *ages, "class"]]
    for each in statistics.classes:
        live = [f"{each.live_count:,}", format_size(each.live_size)]
        dead = [f"{each.dead_count:,}", format_size(each.dead_size)]
        rows.append([*live, *dead, *(f"{n:,}" for n in each.generations), printable(each.name)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[-1] = 0
    return [*lines, *("  ".join(map(str.rjust, row, widths)) for row in rows), ""]


def _about_growth(answer: Classes) -> list[str]:
    if not answer.snapshots:
        return ["There was no full collection; calling gc.collect() makes one."]
    if answer.growth:
        return ["Keeps growing in the oldest bucket:"] + [
            f"  {printable(each.name)}: from {each.first_count:,} at collection "
            f"{each.first_collection} to {each.last_count:,} at collection {each.last_collection}"
            for each in answer.growth
        ]
    if not answer.can_tell_growth:
        return [
            f"It takes {FEWEST_FOR_GROWTH} full collections to tell which classes keep growing; "
            "call gc.collect() now and then."
        ]
    return ["No class keeps growing in the oldest bucket."]
