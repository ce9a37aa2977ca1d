"""What one full collection did to each class, and to pymalloc's pools."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

AGE_COUNT = 8
_STEPS_LOOKED_AT = 6
_FEWEST_RISES = 3
FEWEST_FOR_GROWTH = AGE_COUNT - 1 + _FEWEST_RISES
"""The full collections that it takes to tell that a class keeps growing."""


@dataclass(slots=True)
class ClassCounts:
    name: str
    live_count: int = 0
    live_size: int = 0
    dead_count: int = 0
    dead_size: int = 0
    generations: list[int] = field(default_factory=lambda: [0] * AGE_COUNT)
    """The live, by how many full collections they had survived before. The last is open."""


class Space(NamedTuple):
    """Bytes in pools. Object space is from before the collection, and the rest from after it."""

    allocated_space: int
    object_space: int
    live_space: int
    dead_space: int
    free_space: int
    page_count: int


class ClassStatistics(NamedTuple):
    time: int
    collection: int
    """Its number among the full collections, from 1."""
    cost: int
    classes: list[ClassCounts]
    heap: Space | None
    size_classes: dict[int, Space]


def read_pools(before: str, after: str) -> tuple[Space | None, dict[int, Space]]:
    """The total and each block size, from pymalloc's reports around a collection."""
    pool_size = re.search(r"unused pools \* (\d+) bytes", after)
    if pool_size is None:
        return None, {}
    earlier, later = _pool_rows(before), _pool_rows(after)
    spaces = {}
    for size in sorted(earlier | later):
        _, had, _ = earlier.get(size, (0, 0, 0))
        pools, has, free = later.get(size, (0, 0, 0))
        allocated, dead = pools * int(pool_size[1]), max(0, had - has) * size
        spaces[size] = Space(allocated, had * size, has * size, dead, free * size, pools)
    return Space(*map(sum, zip(*spaces.values(), strict=True))), spaces


def _pool_rows(report: str) -> dict[int, tuple[int, ...]]:
    """For each block size: its pools, blocks in use and free blocks."""
    rows = re.findall(r"^ *\d+ +(\d+) +(\d+) +(\d+) +(\d+)$", report, re.MULTILINE)
    return {int(size): tuple(map(int, counts)) for size, *counts in rows}


class Growth(NamedTuple):
    """How many of a class were in the oldest bucket at two collections."""

    name: str
    first_count: int
    last_count: int
    first_collection: int
    last_collection: int


def growing_classes(history: Sequence[ClassStatistics]) -> list[Growth]:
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
            found.append(Growth(name, oldest[0], oldest[-1], first, last))
    return sorted(found, key=lambda growth: growth.first_count - growth.last_count)


def _keeps_rising(counts: list[int]) -> bool:
    steps = [later - earlier for earlier, later in pairwise(counts)]
    rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return rises >= _FEWEST_RISES and falls <= 1 and counts[-1] > counts[0]
