"""Makes a profile's history, curve and spikes from a recording's points."""

from itertools import accumulate, pairwise
from operator import add

from devheap.model.history import Curve, History
from devheap.model.profile import Profile
from devheap.recording.call_tree import Recording
from devheap.recording.humps import Hump, find_humps
from devheap.recording.points import Changes, read_points
from devheap.recording.spikes import SpikeReader, highest_and_latest
from devheap.recording.tables import LABEL_COUNTER, Point

_HISTORY_POINTS = 64
_LEAST_WORK = 3 * 2**20


def add_history(profile: Profile, recording: Recording, entries: dict[int, int]) -> None:
    """`entries` gives each node's index in the profile."""
    points, changes = read_points(recording)
    if not points:
        return
    humps = find_humps(points, profile.run.ending)
    spikes = SpikeReader(recording, points, changes, entries).of(humps)
    activity = _without_spikes(points, list(spikes), _imported(profile) if spikes else 0)
    chosen = _evenly(activity, list(spikes)) if activity else _regular(points)
    history = _history_at(points, chosen, activity or [point.activity for point in points])
    # Each change goes to the place of the next point that is kept.
    places = list(accumulate(map(set(chosen).__contains__, range(len(points))), initial=0))
    for number, of_node in changes.items():
        node = recording.nodes[number] if number < len(recording.nodes) else None
        if number in entries:
            _add(history, entries[number], of_node, places)
            if node and node.is_collected and entries[number] in history.levels:
                history.collected.add(entries[number])
        elif node and node.memory == LABEL_COUNTER:
            label = "=".join(recording.string(node.labels).split("\0")[:2])
            history.counts[label] = _series(of_node, places)[0]
    history.last_full_collection = recording.state.last_full_collection / 1e9
    profile.history = history
    if recording.sections.version >= 3:
        profile.curve = _curve(points)
        profile.spikes = highest_and_latest([*spikes.values()], recording)


def _curve(points: list[Point]) -> Curve:
    return Curve(
        [round(time / 1e9, 6) for time in accumulate((point.time for point in points), max)],
        [point.live for point in points],
        [point.rss for point in points],
        [max(point.highest, point.live) for point in points],
        [max(point.highest_rss, point.rss) for point in points],
    )


def _regular(points: list[Point]) -> list[int]:
    return [at for at, point in enumerate(points) if point.is_regular]


def _imported(profile: Profile) -> int:
    """The bytes that imports allocated."""
    frames = {n for n, frame in enumerate(profile.frames) if frame.url.startswith("<frozen import")}
    sizes = zip(profile.stacks, profile.views["allocated"].values, strict=True)
    return sum(size for stack, size in sizes if not frames.isdisjoint(stack))


def _without_spikes(points: list[Point], humps: list[Hump], imported: int) -> list[int] | None:
    """The bytes allocated by each point, with each spike cut down to about one step of a history.

    None if there are no spikes, or if they are nearly all the work that the program did.
    """
    sizes = [points[hump.last].activity - points[hump.first].activity for hump in humps]
    rest = points[-1].activity - sum(sizes)
    if not humps or rest - imported < max(_LEAST_WORK, rest / 4):
        return None
    steps = [max(0, after.activity - before.activity) for before, after in pairwise(points)]
    for hump, size in zip(humps, sizes, strict=True):
        steps[hump.first : hump.last] = [0] * (hump.last - hump.first)
        steps[hump.last - 1] = max(0, min(size, rest // _HISTORY_POINTS))
    return list(accumulate(steps, initial=0))


def _evenly(activity: list[int], humps: list[Hump]) -> list[int]:
    """The first point outside the spikes in each equal step of `activity`, and the present."""
    inside = {at for hump in humps for at in range(hump.first + 1, hump.last)}
    step, present = activity[-1] // (_HISTORY_POINTS - 1) + 1, len(activity) - 1
    firsts = {activity[at] // step: at for at in range(present - 1, 0, -1) if at not in inside}
    return [*sorted(firsts.values()), present]


def _history_at(points: list[Point], chosen: list[int], activity: list[int]) -> History:
    stretches = [points[before + 1 : at + 1] for before, at in pairwise([-1, *chosen])]
    return History(
        [points[at].time / 1e9 for at in chosen],
        [activity[at] for at in chosen],
        [points[at].live for at in chosen],
        [points[at].rss for at in chosen],
        levels={},
        floors={},
        highest=[max(max(p.highest, p.live) for p in each) for each in stretches],
        highest_rss=[max(max(p.highest_rss, p.rss) for p in each) for each in stretches],
        threads=[points[at].threads for at in chosen] if points[-1].threads else [],
    )


def _series(changes: Changes, places: list[int]) -> tuple[list[int], list[int]]:
    """A node's levels and floors. The last change is always at the present."""
    levels, floors, level = list[int](), list[int](), 0
    for index, (next_level, floor) in changes.items():  # In rising order.
        if (missing := places[index] - len(levels)) < 0:
            levels[-1], floors[-1] = next_level, min(floor, floors[-1])
        else:
            levels += [level] * missing
            floors += [level] * missing
            levels.append(next_level)
            floors.append(floor)
        level = next_level
    return levels, floors


def _add(history: History, entry: int, changes: Changes, places: list[int]) -> None:
    levels, floors = _series(changes, places)
    if entry in history.levels:
        levels = list(map(add, history.levels[entry], levels))
        floors = list(map(add, history.floors[entry], floors))
    if any(levels):
        history.levels[entry], history.floors[entry] = levels, floors
