"""Joins a series of dumps, such as pprof files taken a minute apart, into one history."""

from dataclasses import replace
from itertools import pairwise

from devheap.inputs.finding import Input
from devheap.model.combining import process_of
from devheap.model.history import History
from devheap.model.profile import FEWEST_DUMPS, Profile
from devheap.model.run import RunKind


def one_per_process(read: list[tuple[Input, Profile]]) -> list[tuple[Input, Profile]]:
    groups: dict[object, list[tuple[Input, Profile]]] = {}
    for each, profile in read:
        groups.setdefault(process_of(profile) or profile.run.pid, []).append((each, profile))
    processes = []
    for group in map(_in_order, groups.values()):
        (newest, last), dumps = group[-1], [profile for _, profile in group]
        if last.history and process_of(last):
            processes.append(group[-1])
        elif len(dumps) >= FEWEST_DUMPS and all(dump.live for dump in dumps):
            processes.append((newest, _joined(dumps)))
        else:
            processes += group[-1:] if all(d.run.kind is RunKind.PROCESS for d in dumps) else group
    return processes


def _in_order(group: list[tuple[Input, Profile]]) -> list[tuple[Input, Profile]]:
    """By time, or by the bytes allocated so far, or else as they were given."""
    if all(dump.end_ns for _, dump in group):
        return sorted(group, key=lambda pair: pair[1].end_ns or 0)
    if all(dump.allocated for _, dump in group):
        return sorted(group, key=lambda pair: pair[1].allocated)
    return group


def _live_values(dump: Profile) -> list[int]:
    return dump.live.values if dump.live else []


def _joined(dumps: list[Profile]) -> Profile:
    """The last dump, with a point of history for each. Unknown times are all 0."""
    last, count = dumps[-1], len(dumps)
    entries = {key: index for index, key in enumerate(_entry_keys(last))}
    levels: dict[int, list[int]] = {}
    for point, dump in enumerate(dumps):
        for key, value in zip(_entry_keys(dump), _live_values(dump), strict=True):
            if value and key in entries:
                levels.setdefault(entries[key], [0] * count)[point] += value
    ends = [dump.end_ns or 0 for dump in dumps] if all(d.end_ns for d in dumps) else [0] * count
    activity = [dump.allocated for dump in dumps]
    if activity[0] == activity[-1] or any(after < before for before, after in pairwise(activity)):
        activity = [end - ends[0] for end in ends] if ends[0] < ends[-1] else list(range(count))
    history = History(
        [(end - ends[0]) / 1e9 for end in ends],
        activity,
        [sum(_live_values(dump)) for dump in dumps],
        [dump.run.rss or 0 for dump in dumps],
        levels,
        levels,
        is_from_dumps=True,
    )
    return replace(last, history=history)


def _entry_keys(profile: Profile) -> list[object]:
    places = [frame[:3] for frame in profile.frames]
    return [
        (tuple(map(places.__getitem__, stack)), profile.labels_of(index))
        for index, stack in enumerate(profile.stacks)
    ]
