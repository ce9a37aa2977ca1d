"""Sorts the files into processes, and gives each process one profile with a history."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from devheap.model.combining import process_of
from devheap.model.profile import UNLABELLED, History, Profile, View
from devheap.model.run import RunKind

FEWEST_DUMPS = 4


def live_view(profile: Profile) -> View:
    return profile.views.get("live") or profile.views[UNLABELLED]


def can_show_leaks(profile: Profile) -> bool:
    return profile.unit == "bytes" and not profile.views.keys().isdisjoint({"live", UNLABELLED})


def one_per_process(profiles: Sequence[Profile]) -> list[Profile]:
    """Oldest first. Each of our dumps has the history so far, so the newest stands for them all."""
    groups: dict[object, list[Profile]] = {}
    for profile in profiles:
        # A pid that came round again has another start.
        groups.setdefault(process_of(profile) or profile.run.pid, []).append(profile)
    runs = []
    for dumps in map(_in_order, groups.values()):
        if dumps[-1].history and process_of(dumps[-1]):
            runs.append(dumps[-1])
        elif len(dumps) >= FEWEST_DUMPS and all(map(can_show_leaks, dumps)):
            runs.append(_joined(dumps))
        else:
            runs += dumps[-1:] if all(dump.run.kind is RunKind.PROCESS for dump in dumps) else dumps
    return sorted(runs, key=lambda run: run.start_ns or 0)


def allocated(profile: Profile) -> int:
    return sum(view.values) if (view := profile.views.get("allocated")) else 0


def _in_order(dumps: list[Profile]) -> list[Profile]:
    """By time, or by the bytes allocated so far, or else as they were given."""
    if all(dump.end_ns for dump in dumps):
        return sorted(dumps, key=lambda dump: dump.end_ns or 0)
    return sorted(dumps, key=allocated) if all(map(allocated, dumps)) else dumps


def _joined(dumps: list[Profile]) -> Profile:
    """The last dump, with a point of history for each. Unknown times are all 0."""
    last, count = dumps[-1], len(dumps)
    entries = {key: index for index, key in enumerate(_entry_keys(last))}
    levels: dict[int, list[int]] = {}
    for point, dump in enumerate(dumps):
        for key, value in zip(_entry_keys(dump), live_view(dump).values, strict=True):
            if value and key in entries:
                levels.setdefault(entries[key], [0] * count)[point] += value
    ends = [dump.end_ns or 0 for dump in dumps] if all(d.end_ns for d in dumps) else [0] * count
    activity = list(map(allocated, dumps))
    if activity[0] == activity[-1] or any(after < before for before, after in pairwise(activity)):
        activity = [end - ends[0] for end in ends] if ends[0] < ends[-1] else list(range(count))
    history = History(
        [(end - ends[0]) / 1e9 for end in ends],
        activity,
        [sum(live_view(dump).values) for dump in dumps],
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
