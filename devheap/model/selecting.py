"""Keeps some of a profile's stacks, and rewrites its paths."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, compress
from typing import TypeVar

from devheap import columns
from devheap.model.frames import CallFrame
from devheap.model.history import Curve, History, RecordedSpike, size_at
from devheap.model.notes import Note
from devheap.model.ownership import is_under
from devheap.model.profile import Blocks, Labels, Profile, View
from devheap.units import format_amount

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Selection:
    """As in pprof, a pattern is looked for in each frame's function, file and binary."""

    focus: Sequence[re.Pattern[str]] = ()
    """Keep only stacks that match one of these."""
    ignore: Sequence[re.Pattern[str]] = ()
    labels: dict[str, set[str]] = field(default_factory=dict)
    """Keep only entries that have, for each key, one of its values."""

    def __bool__(self) -> bool:
        return bool(self.focus or self.ignore or self.labels)


def select(profile: Profile, selection: Selection, view: str | None = None) -> Profile:
    """A note says how much of `view` is left."""
    focused, ignored = (_matching(profile, each) for each in (selection.focus, selection.ignore))

    @cache
    def has_labels(labels: Labels) -> bool:
        return all(
            any(label.key == key and str(label.value) in values for label in labels)
            for key, values in selection.labels.items()
        )

    kept = [
        index
        for index, stack in enumerate(profile.stacks)
        if not (selection.focus and focused.isdisjoint(stack))
        and ignored.isdisjoint(stack)
        and has_labels(profile.labels_of(index))
    ]
    part = only(profile, kept)
    part.curve = _only_curve(profile, part)
    left, whole = (
        format_amount(sum(each.views[each.choose_view(view)].values), profile.unit)
        for each in (part, profile)
    )
    text = f"the filters keep {left} of {whole}" if kept else "no stack passes the filters"
    part.notes = [*profile.notes, Note("filtered", text)]
    return part


def _matching(profile: Profile, patterns: Sequence[re.Pattern[str]]) -> set[int]:
    @cache
    def matches(text: str) -> bool:
        return any(pattern.search(text) for pattern in patterns)

    return {
        index
        for index, frame in enumerate(profile.frames if patterns else ())
        if matches(frame.function_name)
        or matches(frame.url)
        or (frame.mapping and matches(frame.mapping.path))
    }


def only(profile: Profile, kept: list[int]) -> Profile:
    """With just these entries, and just their frames."""
    new_index = {old: new for new, old in enumerate(kept)}

    def picked(column: list[_Item]) -> list[_Item]:
        return [column[index] for index in kept]

    def picked_view(view: View) -> View:
        blocks = view.blocks and _only_blocks(view.blocks, new_index)
        counts, variances = view.counts, view.variances
        return View(
            picked(view.values), counts and picked(counts), blocks, variances and picked(variances)
        )

    source = profile.pprof
    if source:
        source = source._replace(
            columns=[c._replace(values=picked(c.values)) for c in source.columns]
        )
    spikes = profile.spikes and replace(
        profile.spikes, kept=[_only_spike(spike, new_index) for spike in profile.spikes.kept]
    )
    part = replace(
        profile,
        stacks=picked(profile.stacks),
        views={name: picked_view(view) for name, view in profile.views.items()},
        labels=profile.labels and picked(profile.labels),
        history=profile.history and _only_history(profile.history, new_index),
        pprof=source,
        cpu_profile=None,
        spikes=spikes,
    )
    return _without_unused_frames(part)


def _without_unused_frames(profile: Profile) -> Profile:
    used = set().union(*profile.stacks)
    is_used = [index in used for index in range(len(profile.frames))]
    stacks = columns.renumbered(profile.stacks, list(accumulate(is_used, initial=0)))
    return replace(profile, frames=list(compress(profile.frames, is_used)), stacks=stacks)


def _only_blocks(blocks: Blocks, new_index: dict[int, int]) -> Blocks:
    rows = [at for at, stack in enumerate(blocks.stacks) if stack in new_index]
    stacks, *others = ([column[at] for at in rows] for column in blocks)
    return Blocks([new_index[stack] for stack in stacks], *others)


def _only_history(history: History, new_index: dict[int, int]) -> History:
    """The totals stay those of the whole process."""
    levels, floors = (
        {new_index[stack]: series for stack, series in table.items() if stack in new_index}
        for table in (history.levels, history.floors)
    )
    collected = {new_index[stack] for stack in history.collected if stack in new_index}
    return replace(history, levels=levels, floors=floors, collected=collected)


def _only_spike(spike: RecordedSpike, new_index: dict[int, int]) -> RecordedSpike:
    added, beyond_live = (
        {new_index[stack]: size for stack, size in table.items() if stack in new_index}
        for table in (spike.added, spike.beyond_live)
    )
    return replace(spike, added=added, beyond_live=beyond_live)


def _only_curve(whole: Profile, part: Profile) -> Curve | None:
    """The part's history, with its share of each spike on top. RSS stays the whole process's."""
    if not (part.history and part.history.seconds and part.live):
        return None
    history, count = part.history, len(part.history.seconds)
    curve = whole.curve or Curve(history.seconds, history.live, history.rss, [], history.rss)
    levels = columns.add_rows(list(history.levels.values()), count)
    live = [round(size_at([0, *history.seconds], [0, *levels], at)) for at in curve.seconds]
    spikes = (whole.spikes.kept, part.spikes.kept) if whole.spikes and part.spikes else ((), ())
    for spike, kept in zip(*spikes, strict=True):
        added = sum(kept.added.values())
        before = max(0, sum(part.live.values) + sum(kept.beyond_live.values()) - added)
        kept.before, kept.peak = before, before + added
        for at, moment in enumerate(curve.seconds):
            if spike.began - 1e-6 <= moment < spike.end - 1e-6 or abs(moment - spike.top) < 1e-6:
                height = (curve.live[at] - spike.before) / max(1, spike.peak - spike.before)
                live[at] = max(0, before + round(added * height))
    live[-1] = sum(part.live.values)
    return replace(curve, live=live, highest=live)


def map_paths(profile: Profile, prefixes: Sequence[tuple[str, str]]) -> Profile:
    """Replace the start of each path. Where several fit, the longest wins."""
    longest_first = sorted(prefixes, key=lambda pair: len(pair[0]), reverse=True)

    @cache
    def moved(path: str) -> str:
        for old, new in longest_first:
            if is_under(path, old):
                return posixpath.join(new, path[len(old) :].lstrip("/")) if path != old else new
        return path

    run = replace(
        profile.run,
        library_paths=list(map(moved, profile.run.library_paths)),
        own_paths=list(map(moved, profile.run.own_paths)),
        source_lines={moved(file): texts for file, texts in profile.run.source_lines.items()},
    )
    if ordered := profile.cpu_profile:
        nodes = [replace(n, call_frame=_at(n.call_frame, moved)) for n in ordered.nodes]
        ordered = replace(ordered, nodes=nodes, run=run)
    frames = [_at(frame, moved) for frame in profile.frames]
    return replace(profile, frames=frames, run=run, cpu_profile=ordered)


def _at(frame: CallFrame, moved: Callable[[str], str]) -> CallFrame:
    return frame._replace(url=moved(frame.url))
