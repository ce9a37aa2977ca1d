"""Separates a process's start-up from its work."""

from collections.abc import Iterable
from itertools import accumulate, compress, count, pairwise
from math import ceil
from operator import or_

from devheap import columns
from devheap.model.history import History
from devheap.model.ownership import ownership_of
from devheap.model.profile import FEWEST_DUMPS, Profile

_FEWEST_POINTS = 12
_FEWEST_AFTER_LOADING = 6
_LONGEST_GAP_IN_IMPORTS = 3


def added(series: dict[int, list[int]], entries: Iterable[int], length: int) -> list[int]:
    """The sum of these entries' series, point by point."""
    return columns.add_rows(list(map(series.__getitem__, entries)), length)


def rise_span(levels: list[int]) -> tuple[int, int]:
    """The points at which it first reached a tenth of its height, and nine tenths."""
    top = max(levels)
    return _first_reaching(levels, ceil(0.1 * top)), _first_reaching(levels, ceil(0.9 * top))


def _first_reaching(levels: list[int], height: int) -> int:
    return next(compress(count(), map(height.__le__, levels)))


def imported_once(profile: Profile, history: History) -> set[int]:
    """The entries that an import filled, unless it ran again and again, or is the whole program."""
    is_import = bytes(frame.url.startswith("<frozen importlib") for frame in profile.frames)
    is_own = ownership_of(profile.run).own_frames(profile.frames)
    stacks = list(map(profile.stacks.__getitem__, history.levels))
    imports = columns.last_marked(stacks, is_import)
    innermost = columns.last_marked(stacks, bytes(map(or_, is_import, is_own)))
    early = max(1, sum(seconds < history.seconds[-1] / 2 for seconds in history.seconds))
    found = set()
    for (entry, levels), outer, inner in zip(
        history.levels.items(), imports, innermost, strict=True
    ):
        if not is_import[outer] or not (top := max(levels, default=0)):
            continue
        if levels[early - 1] >= 0.9 * top or max(levels[:early]) >= 0.9 * top:
            found.add(entry)
            continue
        begin, end = rise_span(levels)
        if end - begin <= (len(levels) / 2 if is_import[inner] else 1):
            found.add(entry)
    return found


def working_points(profile: Profile, history: History, imported: set[int]) -> list[int]:
    """The points at which the program was working. Empty if they are too few to judge."""
    activity = history.activity
    # A recording's last point comes after the program has begun to shut down.
    length = len(activity) - (not history.is_from_dumps)
    reached = list(accumulate(activity, max, initial=-1))
    points = [at for at in range(length) if activity[at] > reached[at]]
    if history.is_from_dumps:
        return points if len(points) >= FEWEST_DUMPS else []
    levels = added(history.levels, imported, len(activity))
    first = 0
    for number, (before, at) in enumerate(pairwise(points), 1):
        if number > first + _LONGEST_GAP_IN_IMPORTS:
            break
        if levels[at] - levels[before] > 0.03 * (activity[at] - activity[before]):
            first = number
    return _after_loading(history, points[first:]) if len(points) - first >= _FEWEST_POINTS else []


def _after_loading(history: History, points: list[int]) -> list[int]:
    """A long load, in which the program keeps most of what it allocates, would hide the work."""
    live, activity = history.live, history.activity
    kept = [
        live[at] - live[before] > (activity[at] - activity[before]) / 2
        for before, at in pairwise(points)
    ]
    loading = kept.index(False) if False in kept else 0
    is_long = loading > len(points) / 2 and not any(kept[loading + 1 :])
    return (
        points[loading:] if is_long and len(points) - loading >= _FEWEST_AFTER_LOADING else points
    )
