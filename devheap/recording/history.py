"""Rebuilds each entry's history from the changes that `_native/sampler/history.c` logged."""

from collections import defaultdict
from itertools import accumulate
from operator import add

from devheap.model.profile import History
from devheap.recording.call_tree import Recording
from devheap.recording.tables import LARGEST, POINT_LAYOUT, Kind, Point, damaged

_MOST_POINTS = 1024

Changes = dict[int, tuple[int, int]]
"""By point: a node's level, and its floor since the point before."""


def read_points(recording: Recording) -> tuple[list[Point], dict[int, Changes]]:
    """All the points, of which the last is the present, and each node's changes."""
    state = recording.state
    points = list(map(Point._make, recording.sections.entries(Kind.POINTS, POINT_LAYOUT)))
    # An odd count of edits means that the process died while it was thinning the history.
    if not points or state.history_edits % 2:
        return [], {}
    if len(points) > _MOST_POINTS or max(map(max, points)) > LARGEST:
        raise damaged("history")
    log = list(recording.sections.entries(Kind.CHANGES, "Iff"))
    changes: dict[int, Changes] = defaultdict(dict)
    start = 0
    for index, point in enumerate(points):
        for number, level, floor in log[start : point.change_end]:
            if not (0 <= level <= LARGEST and 0 <= floor <= LARGEST):
                raise damaged("history")
            changes[number][index] = int(level), int(floor)
        start = max(start, point.change_end)
    for number, node in enumerate(recording.nodes):
        has_changed = node.point_stamp == state.point_stamp % 2**32
        if node.live or number in changes:
            changes[number][len(points)] = node.live, node.floor if has_changed else node.live
    now = max(recording.duration, points[-1].time), state.activity, state.live, state.rss
    highest = max(state.highest, state.live), max(state.highest_rss, state.rss)
    return [*points, Point(*now, start, *highest, is_regular=True)], changes


def read_history(recording: Recording, entries: dict[int, int]) -> History | None:
    """At the regular points. `entries` gives each node's index in the profile."""
    points, changes = read_points(recording)
    if not points:
        return None
    regular = [point for point in points if point.is_regular]
    times, activity, live, rss = ([point[field] for point in regular] for field in range(4))
    history = History([time / 1e9 for time in times], activity, live, rss, {}, {})
    places = list(accumulate((bool(point.is_regular) for point in points), initial=0))
    for number, of_node in changes.items():
        if number in entries and any(level for level, _ in of_node.values()):
            _add(history, entries[number], _merged(of_node, places))
    return history


def _merged(changes: Changes, places: list[int]) -> Changes:
    """Each change goes to the place of the next point that is kept."""
    merged: Changes = {}
    for index, (level, floor) in changes.items():
        place = places[index]
        merged[place] = level, min(floor, merged[place][1]) if place in merged else floor
    return merged


def _add(history: History, entry: int, changes: Changes) -> None:
    count = len(history.seconds)
    levels, floors, level = list[int](), list[int](), 0
    for index, (next_level, floor) in changes.items():  # In rising order.
        unchanged = [level] * (index - len(levels))
        levels += [*unchanged, level := next_level]
        floors += [*unchanged, floor]
    for table, series in (history.levels, levels), (history.floors, floors):
        series += [level] * (count - len(series))
        table[entry] = list(map(add, table[entry], series)) if entry in table else series
