"""Rebuilds each entry's history from the changes that `_native/sampler/history.c` logged."""

from collections import defaultdict
from operator import add

from devheap.model.profile import History
from devheap.recording.call_tree import Recording
from devheap.recording.tables import LARGEST, Kind, damaged

_MOST_POINTS = 1024

Changes = dict[int, tuple[int, int]]
"""By point: a node's level, and its floor since the point before."""


def read_history(recording: Recording, entries: dict[int, int]) -> History | None:
    """`entries` gives each node's index in the profile. The last point is the present."""
    state = recording.state
    points = list(recording.sections.entries(Kind.POINTS, "5Q"))
    # An odd count of edits means that the process died while it was thinning the history.
    if not points or state.history_edits % 2:
        return None
    if len(points) > _MOST_POINTS:
        raise damaged("history")
    log = list(recording.sections.entries(Kind.CHANGES, "Iff"))
    changes: dict[int, Changes] = defaultdict(dict)
    start = 0
    for index, (*_, end) in enumerate(points):
        for number, level, floor in log[start:end]:
            if not (0 <= level <= LARGEST and 0 <= floor <= LARGEST):
                raise damaged("history")
            changes[number][index] = int(level), int(floor)
        start = max(start, end)
    for number, node in enumerate(recording.nodes):
        if node.next_changed or node.live:
            changes[number][len(points)] = node.live, node.floor if node.next_changed else node.live

    points.append((max(state.duration, points[-1][0]), state.activity, state.live, state.rss, 0))
    times, activity, live, rss, _ = map(list, zip(*points, strict=True))
    history = History([time / 1e9 for time in times], activity, live, rss, {}, {})
    for number, of_node in changes.items():
        if number in entries and any(level for level, _ in of_node.values()):
            _add(history, entries[number], of_node)
    return history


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
