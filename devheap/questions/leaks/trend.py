"""Whether one series of sizes is still rising at its end.

Time here is the program's activity, as a share of the run from 0 to 1, so idle time does not
count.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import inf, sqrt
from operator import sub
from statistics import linear_regression
from typing import NamedTuple

SIGNIFICANT = 3
"""Standard errors."""

# Each window runs from here to the end. The short ones find a leak that began late.
WINDOW_STARTS = (1 / 4, 1 / 2, 2 / 3)
_LAST_STRETCH = 5 / 6
_SHORTEST_STOP = 0.07
_LEAST_SHARE_OF_ROW = 0.02
_TEETH = 5


@dataclass(frozen=True)
class Series:
    progress: Sequence[float]
    sizes: Sequence[float]
    sample: float
    """The bytes that one sample stands for, which is the variance of a byte; 0 if exact."""
    negligible: float
    """A rise below this is not worth a verdict."""
    block: float = 0
    """The mean size of a block."""
    freed: Sequence[float] = ()
    """For each step, the least that was freed in it, which `sizes` need not show."""

    def index_at(self, progress: float) -> int:
        return max(0, bisect_right(self.progress, progress) - 1)

    def size_at(self, progress: float) -> float:
        at = self.index_at(progress)
        if at + 1 == len(self.sizes):
            return self.sizes[at]
        (begin, end), (low, high) = self.progress[at : at + 2], self.sizes[at : at + 2]
        return low + (high - low) * (progress - begin) / (end - begin)

    def sizes_at(self, grid: Sequence[float]) -> list[float]:
        if min(self.sizes) == max(self.sizes):
            return [self.sizes[0]] * len(grid)
        return list(map(self.size_at, grid))

    def rise(self, begin: float, end: float = 1) -> float:
        return self.size_at(end) - self.size_at(begin)

    def steps(self, first: int = 0) -> list[float]:
        return list(map(sub, self.sizes[first + 1 :], self.sizes[first:]))

    def with_sizes(self, sizes: Sequence[float]) -> "Series":
        return replace(self, sizes=sizes)


class Slope(NamedTuple):
    first: int
    """The point from which it was measured, up to the last."""
    rise: float
    error: float


def keeps_growing(series: Series) -> bool:
    if _rises_under_teeth(series):
        return True
    if _is_unfinished_tooth(series):
        return False
    firsts = {series.index_at(start) for start in WINDOW_STARTS}
    return any(
        _rises_steadily(each, first)
        for first in firsts
        for each in (series, _without_jumps(series, first))
    )


def may_be_growing(series: Series) -> bool:
    """Whether it rose near the end, though too briefly or unevenly for `keeps_growing`."""
    if _is_unfinished_tooth(series):
        return False
    first = series.index_at(0.5)
    rise = series.rise(0.5)
    least = max(series.negligible, 0.2 * series.sizes[-1], SIGNIFICANT * _error(series, first))
    is_large = min(rise, 3 * series.rise(0.7)) > least
    is_noisy = _falls(series, first) > (0.1 * rise) ** 2
    return (is_large and is_noisy) or _rises_steadily(series, series.index_at(_LAST_STRETCH))


def doubles(series: Series) -> bool:
    """Like the table of a dict or set that gains items at an even pace, and is not overdue."""
    least = max(series.negligible, SIGNIFICANT**2 * series.sample)
    jumps = [
        at
        for at, (before, after) in enumerate(pairwise(series.sizes), 1)
        if after >= 1.6 * before and after - before > least
    ]
    if len(jumps) < 2 or series.sizes[-1] < 0.8 * max(series.sizes):
        return False
    before, last = (series.progress[at] for at in jumps[-2:])
    was_level = series.sizes[jumps[-1] - 1] <= 1.3 * series.sizes[jumps[-2]]
    return was_level and last >= 0.45 and 1 - last <= 2.2 * (last - before) and last >= 1.4 * before


def slope(series: Series, is_growing: bool) -> Slope:
    """Over the longest window in which the pace did not change."""
    if is_growing and _rises_under_teeth(series):
        return _slope_of_troughs(series)
    starts = (*WINDOW_STARTS, _LAST_STRETCH) if is_growing else (WINDOW_STARTS[-1],)
    for start in starts:
        first = series.index_at(start)
        early, late = _halves(series, first)
        if abs(late - early) <= max(SIGNIFICANT * _error(series, first), 0.15 * (early + late)):
            break
    if is_growing and series.sizes[-1] <= series.sizes[first]:  # Too short a stretch for its noise.
        first = series.index_at(WINDOW_STARTS[0])
    # Where there is no trend, the rise depends on where in its ups and downs the run ended.
    error = max(_error(series, first), 0 if is_growing else sqrt(2 * _falls(series, first)))
    return Slope(first, series.sizes[-1] - series.sizes[first], error)


def whole_rise(series: Series, slope: Slope) -> float:
    """What it gained at that slope over the whole run, or since it began to."""
    extended = slope.rise / max(1e-9, 1 - series.progress[slope.first])
    return min(extended, max(slope.rise, series.sizes[-1] - series.sizes[0]))


def evidence(series: Series, slope: Slope) -> float:
    """How many times its rise is the least that could count as growth."""
    significance = (slope.rise / (SIGNIFICANT * slope.error)) ** 2 if slope.error else inf
    return min(significance, slope.rise / max(1, series.negligible))


def _rises_steadily(series: Series, first: int) -> bool:
    rise, steps = series.sizes[-1] - series.sizes[first], series.steps(first)
    least = max(series.negligible, _LEAST_SHARE_OF_ROW * series.sizes[-1])
    if rise <= least or max(steps) > 0.5 * rise or rise < _least_significant(series, first):
        return False
    early, late = _halves(series, first)
    chance = 1.5 * _error(series, first)
    if early < 0.1 * rise or late < max(0.15 * rise, 0.55 * early - chance):
        return False
    # A cache that is nearly full slows down all the time. A leak after a large load slows once.
    begin = series.progress[first]
    earlier = max(begin / 2, begin - 0.25)
    pace_before = series.rise(earlier, begin) / (begin - earlier) if begin else 0
    if rise / (1 - begin) < 0.4 * pace_before and late < 0.5 * early + chance:
        return False
    return not _has_stopped(series, first)


def _halves(series: Series, first: int) -> tuple[float, float]:
    begin = series.progress[first]
    middle = (begin + 1) / 2
    return series.rise(begin, middle), series.rise(middle)


def _falls(series: Series, first: int) -> float:
    """Without a trend, a series rises as much as it falls, so twice this is its variance."""
    squares = [step * step if step < 0 else 0 for step in series.steps()]
    # A short stretch may have few by chance.
    return max(sum(squares[first:]), sum(squares) * (1 - first / len(squares)))


def _error(series: Series, first: int) -> float:
    """Of the rise since `first`: each sample that came or went adds its variance."""
    churn = 2 * min(_falls(series, first), series.sample * series.sizes[first])
    return sqrt(series.sample * abs(series.sizes[-1] - series.sizes[first]) + churn)


def _least_significant(series: Series, first: int) -> float:
    """The least rise that neither sampling nor the series' own fluctuation explains."""
    sizes, steps = series.sizes[first:], series.steps(first)
    falls = _falls(series, first)
    # Where blocks come and go, a few more large ones may be chance too.
    grain = series.sample + series.block * (falls > (0.02 * sum(steps)) ** 2)
    variance = grain * sum(steps) + 4 * falls
    # That overstates the noise of a full cache, which stays near its level however it churns.
    line = linear_regression(series.progress[first:], sizes)
    misses = (
        size - line.intercept - line.slope * at
        for at, size in zip(series.progress[first:], sizes, strict=True)
    )
    sampling = series.sample * (sizes[0] + sizes[-1])
    # The rise is a difference of two points, so it has twice the variance of one.
    scatter = 2 * sum(miss**2 for miss in misses) / len(sizes)
    if scatter <= 4 * sampling:
        variance = min(variance, 2 * max(sampling, scatter))
    # A table that is built anew is sampled anew, and may come out larger each time by chance.
    replaced = min(sum(series.freed[first:]), sizes[0])
    return SIGNIFICANT * sqrt(max(variance, series.sample * (sum(steps) + 2 * replaced)))


def _has_stopped(series: Series, first: int) -> bool:
    """Whether some final stretch rose far less than the slope before it predicts."""
    progress, sizes = series.progress, series.sizes
    mean_pace = (sizes[-1] - sizes[first]) / (1 - progress[first])
    rises = [
        progress[at]
        for at, step in enumerate(series.steps(), 1)
        if step > 0.25 * mean_pace * (progress[at] - progress[at - 1])
    ]
    for at in range(first + 1, len(sizes) - 1):
        now, left = progress[at], 1 - progress[at]
        # Memory that grows in steps may only be between two of them.
        pauses = (after - before for before, after in pairwise(rises) if after <= now)
        if left < max(_SHORTEST_STOP, 1.5 * max(pauses, default=0)):
            continue
        gained, seen = sizes[at] - sizes[first], sizes[-1] - sizes[at]
        if gained < seen:
            continue
        reach = left / (now - progress[first])
        promised = gained * reach
        # A few large blocks that come at random leave long gaps, though each is counted exactly.
        unevenness = _unevenness(series, first, at) * sqrt(left * (1 + reach))
        error = max(_error(series, at) * (1 + reach), SIGNIFICANT * series.sample, unevenness)
        if seen < 0.25 * promised and promised - seen > SIGNIFICANT * error:
            return True
    return False


def _unevenness(series: Series, first: int, last: int) -> float:
    """The standard deviation of a whole run's rise, if blocks came as unevenly as they did here."""
    steps = series.steps(first)[: last - first]
    seen = sum((after - before) ** 2 for before, after in pairwise(steps)) / 2
    # More than random arrivals would give is a change of pace, such as a load that ended.
    variance = min(seen, series.block * abs(sum(steps)))
    return sqrt(variance / (series.progress[last] - series.progress[first]))


def _without_jumps(series: Series, first: int) -> Series:
    """With its two largest steps cut down: each may be a table that doubled, or a single load."""
    steps = series.steps()
    largest = sorted(range(first, len(steps)), key=steps.__getitem__)[-3:]
    for at in largest:
        steps[at] = steps[largest[0]]
    return series.with_sizes(list(accumulate(steps, initial=series.sizes[0])))


def _is_unfinished_tooth(series: Series) -> bool:
    """Whether it has fallen before by about as much as it has risen since."""
    sizes = series.sizes[series.index_at(0.05) :]
    falls = [top - size for top, size in zip(accumulate(sizes, max), sizes, strict=True)]
    deepest = max(falls)
    trough = sizes[falls.index(deepest)]
    is_chance = trough > deepest / 2 and deepest**2 < 25 * series.sample * (trough + deepest)
    # A leak beneath a sawtooth has gained more than the deepest fall.
    gained = max(sizes[-1] - trough, sizes[-1] - sizes[0] - deepest)
    return deepest > 0 and not is_chance and gained < 1.5 * deepest


def _teeth(series: Series) -> list[range]:
    """The points of equal parts of the run, each long enough to hold a trough."""
    edges = [bisect_left(series.progress, 0.1 + 0.9 * part / _TEETH) for part in range(_TEETH)]
    return [range(begin, end) for begin, end in pairwise([*edges, len(series.sizes)])]


def _slope_of_troughs(series: Series) -> Slope:
    """The last point may lie anywhere on a tooth, so the troughs' slope is extrapolated to it."""
    first, *_, last = (min(part, key=series.sizes.__getitem__) for part in _teeth(series))
    rise = series.sizes[last] - series.sizes[first]
    reach = (1 - series.progress[first]) / (series.progress[last] - series.progress[first])
    return Slope(first, rise * reach, sqrt(series.sample * rise) * reach)


def _rises_under_teeth(series: Series) -> bool:
    """A sawtooth on top of a leak: each trough lies evenly above the one before."""
    parts = [series.sizes[part.start : part.stop] for part in _teeth(series)]
    if min(map(len, parts)) < 3:
        return False
    gains = [after - before for before, after in pairwise(map(min, parts))]
    rise = sum(gains)
    least = max(series.negligible, _LEAST_SHARE_OF_ROW * series.sizes[-1])
    noise = sqrt((series.sample + series.block) * (min(parts[0]) + min(parts[-1])))
    return (
        rise > max(least, SIGNIFICANT * noise)
        and min(gains) > rise / len(gains) / 3
        and sum(min(b - a for a, b in pairwise(part)) < -rise / 4 for part in parts) > _TEETH / 2
    )
