"""How one process's memory moved over its run."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

SpikeEnd = Literal["freed", "kept", "killed"]

LEAST_SPIKE = 32 * 2**20
"""A spike rises by this much, and by a quarter of the level before it."""


@dataclass
class History:
    """Each stack's size at a few dozen points, evenly spaced in `activity`. Lists are parallel."""

    seconds: list[float]
    """Since the start."""
    activity: list[int]
    """Bytes allocated so far. A rare spike counts for only a little."""
    live: list[int]
    rss: list[int]
    levels: dict[int, list[int]]
    """By index into `Profile.stacks`: live bytes. Stacks that never held any are absent."""
    floors: dict[int, list[int]]
    """Likewise: the least live bytes since the point before."""
    highest: list[int] = field(default_factory=list)
    """The most live bytes since the point before. Empty if that is unknown."""
    highest_rss: list[int] = field(default_factory=list)
    counts: dict[str, list[int]] = field(default_factory=dict)
    """By `KEY=VALUE`: how often that label has been entered so far."""
    collected: set[int] = field(default_factory=set)
    """The stacks that make cyclic garbage: the collector has freed some of their memory."""
    last_full_collection: float = 0
    """Seconds since the start."""
    threads: list[int] = field(default_factory=list)
    """Python's and others. Empty if that is unknown."""
    is_from_dumps: bool = False
    """Whether each point is a separate dump, and not a point of one recording."""


@dataclass
class Curve:
    """The totals at each turn that they took. A straight line between two points is near enough."""

    seconds: list[float]
    live: list[int]
    rss: list[int]
    highest: list[int]
    """The most live bytes since the point before."""
    highest_rss: list[int]


@dataclass
class RecordedSpike:
    """One time that memory rose far above its usual level. Times are seconds since the start."""

    began: float
    top: float
    end: float
    before: int
    peak: int
    rss: int
    ended: SpikeEnd
    added: dict[int, int]
    """By index into `Profile.stacks`: the bytes gained between its beginning and its top."""
    beyond_live: dict[int, int]
    """Likewise: the bytes at its top, less those in the live view."""


@dataclass
class RecordedSpikes:
    """The highest and the latest."""

    kept: list[RecordedSpike] = field(default_factory=list)
    """Oldest first."""
    dropped: int = 0
    """At least so many more came."""
    highest_dropped: int = 0


def size_at(seconds: Sequence[float], sizes: Sequence[float], moment: float) -> float:
    """On the straight line between two points, and level beyond the first and the last."""
    after = bisect_right(seconds, moment)
    if after in (0, len(sizes)):
        return sizes[min(after, len(sizes) - 1)]
    (begin, end), (low, high) = seconds[after - 1 : after + 1], sizes[after - 1 : after + 1]
    return low + (high - low) * (moment - begin) / (end - begin)


def went_on(moment: float, end: float) -> bool:
    """Whether a program ran on after this second, and was not just ending."""
    return end - moment > min(30, max(0.25, end / 10))
