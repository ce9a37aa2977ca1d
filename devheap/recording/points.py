"""Reads the points and the changes that `_native/sampler/history.c` logged."""

from collections import defaultdict

from devheap.recording.call_tree import Recording
from devheap.recording.tables import LARGEST, POINT_LAYOUT, Kind, Point, damaged

_MOST_POINTS = 1024

Changes = dict[int, tuple[int, int]]
"""By point: a node's level, and its floor since the point before."""


def read_points(recording: Recording) -> tuple[list[Point], dict[int, Changes]]:
    """All the points, from the start to the present, and each node's changes."""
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
    for index, point in enumerate(points, 1):
        for number, level, floor in log[start : point.change_end]:
            if not (0 <= level <= LARGEST and 0 <= floor <= LARGEST):
                raise damaged("history")
            changes[number][index] = int(level), int(floor)
        start = max(start, point.change_end)
    stamp, present = state.point_stamp % 2**32, len(points) + 1
    for number, node in enumerate(recording.nodes):
        if (live := node.live) or number in changes:
            changes[number][present] = live, node.floor if node.point_stamp == stamp else live
    now = max(recording.duration, points[-1].time), state.activity, state.live, state.rss
    highest = max(state.highest, state.live), max(state.highest_rss, state.rss)
    origin = Point(0, 0, 0, points[0].rss, 0, 0, 0, is_regular=False, threads=0)
    return [
        origin,
        *points,
        Point(*now, start, *highest, is_regular=True, threads=points[-1].threads),
    ], changes
