"""Memory over time: each process's curve on one clock, and their sum."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise

from devheap.model.profile import Profile

_INSTANT = 0.001
"""Seconds. A change that takes less is a step, whose slope would swamp the others' in a sum."""


@dataclass
class TimeSeries:
    """One process. `highest` is the most that was live since the point before."""

    pid: int | None
    seconds: list[float]
    """Since the first process began."""
    live: list[int]
    highest: list[int]
    rss: list[int]
    _: KW_ONLY
    start_ns: int | None = None
    is_gone: bool = False


def series_of(profile: Profile) -> TimeSeries | None:
    """On its own clock."""
    source = profile.curve or profile.history
    if not source or not source.seconds[1:] or source.seconds[-1] <= 0:
        return None
    seconds, live = sorted(source.seconds), list(source.live)
    start_ns = profile.end_ns and profile.end_ns - round(seconds[-1] * 1e9)
    if profile.live:  # The curve's own total is rounded in other places.
        live[-1] = sum(profile.live.values)
    highest = list(map(max, live, source.highest or live))
    run, rss = profile.run, list(source.rss)
    return TimeSeries(run.pid, seconds, live, highest, rss, start_ns=start_ns, is_gone=run.is_gone)


def put_on_one_clock(every: Sequence[TimeSeries]) -> int | None:
    """Returns when the first began. A process that was alive at the end stays level until then."""
    first = min((each.start_ns or 0 for each in every), default=0)
    for each in every if first else ():
        delay = ((each.start_ns or 0) - first) / 1e9
        each.seconds = [round(delay + second, 6) for second in each.seconds]
    end = max((each.seconds[-1] for each in every), default=0)
    for each in every:
        if not each.is_gone and each.seconds[-1] < end:
            each.seconds.append(end)
            each.highest.append(each.live[-1])
            each.live.append(each.live[-1])
            each.rss.append(each.rss[-1])
    return first or None


def sum_of(every: Sequence[TimeSeries]) -> TimeSeries | None:
    if not every[1:]:
        return every[0] if every else None
    seconds, live = _added([(each, each.live) for each in every])
    _, rss = _added([(each, each.rss) for each in every])
    live[-1] = sum(each.live[-1] for each in every if not each.is_gone)
    return TimeSeries(None, seconds, live, live, rss)


def _added(curves: list[tuple[TimeSeries, list[int]]]) -> tuple[list[float], list[int]]:
    """A sum of straight pieces: at each corner it may step, and its slope may change."""
    corners: list[tuple[float, float, float]] = []
    for each, sizes in curves:
        step, slope = sizes[0], 0.0
        for (begin, end), (low, high) in zip(pairwise(each.seconds), pairwise(sizes), strict=True):
            is_step = end - begin < _INSTANT
            next_slope = 0 if is_step else (high - low) / (end - begin)
            corners.append((begin, step, next_slope - slope))
            step, slope = (high - low) * is_step, next_slope
        corners.append((each.seconds[-1], step, -slope))
        corners += [(each.seconds[-1], -sizes[-1], 0)] * each.is_gone
    corners.sort(key=lambda corner: corner[0])
    seconds, totals, total, slope = [corners[0][0]], [0], 0.0, 0.0
    for second, jump, turn in corners:
        total += slope * (second - seconds[-1])
        seconds += second, second
        totals += max(0, round(total)), max(0, round(total := total + jump))
        slope += turn
    return seconds, totals
