"""What one full collection did to each class, and to pymalloc's pools."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

AGE_COUNT = 8


@dataclass(slots=True)
class ClassCounts:
    name: str
    live_count: int = 0
    live_size: int = 0
    dead_count: int = 0
    dead_size: int = 0
    generations: list[int] = field(default_factory=lambda: [0] * AGE_COUNT)
    """Live objects, by how many full collections they had survived. The last has all older."""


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
