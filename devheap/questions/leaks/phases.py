"""Tells a process's start-up from its work."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from devheap.model.ownership import ownership_of
from devheap.model.profile import FEWEST_DUMPS, History, Profile

_FEWEST_POINTS = 12
_FEWEST_AFTER_LOADING = 6
_LONGEST_GAP_IN_IMPORTS = 3


def added(columns: Iterable[Sequence[int]], length: int) -> list[int]:
    return list(map(sum, zip([0] * length, *columns, strict=True)))


def rise_span(levels: list[int]) -> tuple[int, int]:
    """The points at which it first reached a tenth of its height, and nine tenths."""
    top = max(levels)
    begin, end = (next(at for at, v in enumerate(levels) if v >= part * top) for part in (0.1, 0.9))
    return begin, end


def imported_once(profile: Profile, history: History) -> set[int]:
    """The entries that an import filled, unless it ran again and again, or is the whole program."""
    importing = {i for i, f in enumerate(profile.frames) if f.url.startswith("<frozen importlib")}
    is_own = ownership_of(profile.run).own_frames(profile.frames)
    found = set()
    for entry, levels in history.levels.items():
        stack = profile.stacks[entry]
        if importing.isdisjoint(stack) or not any(levels):
            continue
        begin, end = rise_span(levels)
        innermost = next(frame for frame in reversed(stack) if frame in importing or is_own[frame])
        is_brief = end - begin <= (len(levels) / 2 if innermost in importing else 1)
        if is_brief or history.seconds[end] < history.seconds[-1] / 2:
            found.add(entry)
    return found


def working_points(profile: Profile, history: History, imported: set[int]) -> list[int]:
    """Those in which the program did its job. Empty if they are too few to judge."""
    activity = history.activity
    # A recording's last point comes after the program has torn its work down.
    count = len(activity) - (not history.is_from_dumps)
    reached = list(accumulate(activity, max, initial=-1))
    points = [at for at in range(count) if activity[at] > reached[at]]
    if history.is_from_dumps:
        return points if len(points) >= FEWEST_DUMPS else []
    levels = added(map(history.levels.__getitem__, imported), len(activity))
    first = 0
    for number, (before, at) in enumerate(pairwise(points), 1):
        if number > first + _LONGEST_GAP_IN_IMPORTS:
            break
        if levels[at] - levels[before] > 0.03 * (activity[at] - activity[before]):
            first = number
    return _after_loading(history, points[first:]) if len(points) - first >= _FEWEST_POINTS else []


def _after_loading(history: History, points: list[int]) -> list[int]:
    """A long load, in which the program keeps most of what it allocates, would dwarf the work."""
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
