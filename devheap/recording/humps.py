"""Finds the spikes in the curve of a process's live total. docs/killed.md has the method."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from devheap.model.history import LEAST_SPIKE, SpikeEnd, size_at, went_on
from devheap.model.run import Ending
from devheap.recording.tables import Point

_FOOT = 0.05
"""The share of a spike's height below which it has ended."""
_STEEP = 0.1
"""A flank goes on while it has this share of its mean pace."""
_LEAST_WORK = 4 * 2**20
_SHORTEST_CALM_NS, _LONGEST_STAY_NS = 3 * 10**8, 30 * 10**9


class Hump(NamedTuple):
    """A spike, as indexes of points."""

    first: int
    top: int
    last: int
    ended: SpikeEnd


def find_humps(points: list[Point], ending: Ending | None) -> list[Hump]:
    """Oldest first. They do not overlap."""
    if max(point.live for point in points) < LEAST_SPIKE:
        return []
    shape, humps = _Shape(points), list[Hump]()
    is_taken = [False] * len(points)
    for top in sorted(shape.tops(), key=lambda at: -points[at].live):
        if not is_taken[top] and (hump := shape.freed(top) or shape.unfreed(top, ending)):
            inside = range(hump.first + 1, max(hump.last, top + 1))
            if not any(map(is_taken.__getitem__, inside)):
                humps.append(hump)
                is_taken[inside.start : inside.stop] = [True] * len(inside)
    return sorted(humps)


def _is_far_above(level: float, base: float) -> bool:
    return level - base >= max(LEAST_SPIKE, base / 4)


class _Shape:
    def __init__(self, points: list[Point]) -> None:
        self._points, self._end = points, len(points) - 1
        self._times, self._levels = [p.time for p in points], [p.live for p in points]
        stays = sorted(
            ((one.live + other.live) / 2, other.time - one.time) for one, other in pairwise(points)
        )
        spent = list(accumulate(max(0, length) for _, length in stays))
        self._usual = stays[bisect_left(spent, spent[-1] / 2)][0] if stays else 0
        """The median level, by time."""

    def tops(self) -> Iterator[int]:
        """Each point at which a rise stopped, or became much slower."""
        levels = self._levels
        for at in range(1, len(levels)):
            if levels[at] <= max(levels[at - 1], LEAST_SPIKE):
                continue
            is_summit = at == self._end or levels[at + 1] <= levels[at]
            if is_summit or self._pace(at, at + 1) < _STEEP * self._pace(at - 1, at):
                yield at

    def freed(self, top: int) -> Hump | None:
        level, times = self._levels[top], self._times
        base: float = max(self._lowest(top, -1), self._lowest(top, 1))
        if not _is_far_above(level, base):
            return None
        # What `main` holds for the whole run is freed too, and is no part of a spike on top of it.
        if _is_far_above(level, self._usual):
            base = max(base, self._usual)
        first, last = (self._foot(top, way, base + _FOOT * (level - base)) for way in (-1, 1))
        length = times[last] - times[first]
        worked_on = self._points[-1].activity - self._points[last].activity > _LEAST_WORK
        if not (worked_on or went_on(times[last] / 1e9, times[-1] / 1e9)):
            # The last step of a job that built its memory up is its peak.
            climb = self._levels[first] - size_at(times, self._levels, times[first] - length)
            if length > times[-1] / 2 or climb > (level - self._levels[first]) / 2:
                return None
        return Hump(first, top, last, "freed")

    def unfreed(self, top: int, ending: Ending | None) -> Hump | None:
        """A sudden rise, after a calm that sets it apart from start-up and from a leak."""
        levels, times, level = self._levels, self._times, self._levels[top]
        below = next((at for at in range(top, -1, -1) if _is_far_above(level, levels[at])), None)
        if below is None:
            return None
        first = self._foot(top, -1, levels[below])
        rise, length = level - levels[first], times[top] - times[first]
        since = levels[top:]
        if max(levels[first:top]) > level or min(since) < level - rise / 2:
            return None
        if not self._was_calm(first, top):
            return None
        is_at_top = ending == "killed" and max(since) < level + _FOOT * rise
        # A kill that came much later had another cause.
        is_recent = times[-1] - times[top] <= max(_LONGEST_STAY_NS, 2 * length)
        if is_at_top and is_recent and times[first] >= length:
            top = max(range(top, len(levels)), key=levels.__getitem__)
            return Hump(first, top, self._end, "killed")
        allocated = self._points[top].activity - self._points[first].activity
        calm_since = times[first] - max(_SHORTEST_CALM_NS, 3 * length)
        drift = levels[first] - size_at(times, levels, calm_since)
        is_sudden = calm_since >= 0 and drift < rise / 10 and rise >= allocated / 8
        return Hump(first, top, top, "kept") if is_sudden else None

    def _was_calm(self, first: int, top: int) -> bool:
        """Whether it had been rising far more slowly, or not at all."""
        pace_before = self._levels[first] / max(1, self._times[first])
        return first > 0 and pace_before < self._pace(first, top) / 4

    def _pace(self, one: int, other: int) -> float:
        change = abs(self._levels[other] - self._levels[one])
        return change / max(1, abs(self._times[other] - self._times[one]))

    def _lowest(self, top: int, way: int) -> int:
        """On one side, before the curve passes the top again."""
        levels, lowest, at = self._levels, self._levels[top], top + way
        while 0 <= at <= self._end and levels[at] <= levels[top]:
            lowest, at = min(lowest, levels[at]), at + way
        return lowest

    def _foot(self, top: int, way: int, height: float) -> int:
        """Down one flank: past `height`, and on for as long as it is steep."""
        levels, at = self._levels, top
        while 0 <= at + way <= self._end and levels[at] > height:
            at += way
        least = _STEEP * self._pace(at, top)
        while (ahead := self._steep_step(at, way, least)) is not None:
            at = ahead
        # The point at which it began may be a little way off, if those between were thinned out.
        if way < 0 < at and levels[at] - levels[at - 1] > levels[top] / 100:
            at -= 2 * self._times[at] - self._times[at - 1] <= self._times[top]
        return at

    def _steep_step(self, at: int, way: int, least: float) -> int | None:
        """Looks a few points ahead, since a list that grows frees its old buffer on the way."""
        for ahead in range(at + way, at + 5 * way, way):
            if not 0 <= ahead <= self._end:
                break
            fall = self._levels[at] - self._levels[ahead]
            if fall >= 2**20 and self._pace(at, ahead) >= least:
                return ahead
        return None
