"""`classes`: what each full collection in a trace did to each class, and which keep growing."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import NamedTuple

from devheap.model.class_statistics import AGE_COUNT, ClassCounts, ClassStatistics
from devheap.questions.answer import Answer

_STEPS_LOOKED_AT = 6
_FEWEST_RISES = 3
FEWEST_FOR_GROWTH = AGE_COUNT - 1 + _FEWEST_RISES
"""The full collections that it takes to tell that a class keeps growing."""


class ClassGrowth(NamedTuple):
    """How many of a class were in the oldest bucket at two collections."""

    name: str
    first_count: int
    last_count: int
    first_collection: int
    last_collection: int


@dataclass
class FullCollection:
    """`time` is microseconds since the start. `heap` and `size_classes` are pymalloc's pools."""

    collection: int
    time: int
    classes: list[ClassCounts]
    heap: dict[str, int] | None
    size_classes: list[dict[str, int]]


@dataclass
class Classes(Answer):
    """Each full collection, oldest first, and the names of the classes that keep growing."""

    snapshots: list[FullCollection]
    growing: list[str]
    _: KW_ONLY
    growth: list[ClassGrowth]
    can_tell_growth: bool


def find_classes(history: Sequence[ClassStatistics], limit: int) -> Classes:
    snapshots = [
        FullCollection(
            each.collection,
            each.time,
            each.classes[: limit or None],
            each.heap and each.heap._asdict(),
            [{"block_size": size, **space._asdict()} for size, space in each.size_classes.items()],
        )
        for each in history
    ]
    growth = growing_classes(history)
    can_tell = bool(history) and history[-1].collection >= FEWEST_FOR_GROWTH
    return Classes(snapshots, [g.name for g in growth], growth=growth, can_tell_growth=can_tell)


def growing_classes(history: Sequence[ClassStatistics]) -> list[ClassGrowth]:
    """Those whose oldest bucket has lately risen again and again, the most first.

    All that a program builds as it starts reaches that bucket too, so the class must also have
    grown as a whole, and as often.
    """
    recent = history[-_STEPS_LOOKED_AT - 1 :]
    by_name = [{counts.name: counts for counts in each.classes} for each in recent]
    found = []
    for name in by_name[-1] if recent else ():
        series = [classes.get(name) or ClassCounts(name) for classes in by_name]
        oldest = [counts.generations[-1] for counts in series]
        if _keeps_rising(oldest) and _keeps_rising([counts.live_count for counts in series]):
            first, last = recent[0].collection, recent[-1].collection
            found.append(ClassGrowth(name, oldest[0], oldest[-1], first, last))
    return sorted(found, key=lambda growth: growth.first_count - growth.last_count)


def _keeps_rising(counts: list[int]) -> bool:
    steps = [later - earlier for earlier, later in pairwise(counts)]
    rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return rises >= _FEWEST_RISES and falls <= 1 and counts[-1] > counts[0]
