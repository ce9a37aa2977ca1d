"""Adding profiles together, and taking one from another."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from itertools import chain, compress, count, repeat
from operator import and_
from typing import Any

from devheap import columns
from devheap.errors import Error
from devheap.model.builder import check_stack_frames
from devheap.model.frames import CallFrame, valid_text
from devheap.model.notes import Note, code_of, combine_notes, without
from devheap.model.profile import (
    HEAP_VIEWS,
    UNLABELLED,
    Label,
    Labels,
    Profile,
    Stack,
    View,
)
from devheap.model.run import RunKind, combine_runs
from devheap.model.variances import block_variance
from devheap.units import format_amount

PEAK_NOTE = Note(
    "peak-sum",
    "peak is a sum of peaks that may have come at different times, so it is an upper bound",
)


def merge(profiles: Iterable[Profile], keeps_label: Callable[[Label], bool] = bool) -> Profile:
    total = Sum(keeps_label)
    for profile in profiles:
        total.add(profile)
    return total.build()


def difference(old: Profile, new: Profile, names: Sequence[str] = ("", "")) -> Profile:
    """What grew, as positive values, and what shrank, as negative ones."""
    # A label that only one side has would keep equal stacks from cancelling out.
    keys = _text_label_keys(old) & _text_label_keys(new)
    is_one_run = process_of(old) is not None and process_of(old) == process_of(new)
    both = _without_shared_error(old, new) if is_one_run else [old, new]
    total = Sum(lambda label: label.key in keys)
    for profile, name, sign in zip(both, names, (-1, 1), strict=True):
        total.add(profile, name, sign)
    change = total.build()
    change.notes = without(change.notes, PEAK_NOTE.code)
    for view in change.views.values():
        view.variances = view.variances and list(map(abs, view.variances))
    change.run = replace(change.run, kind=RunKind.DIFFERENCE)
    change.start_ns = change.duration_ns = None
    if old.end_ns and new.end_ns:
        change.start_ns = min(old.end_ns, new.end_ns)
        change.duration_ns = abs(new.end_ns - old.end_ns)
    return change


def without_numeric_labels(profile: Profile) -> Profile:
    """Go labels each sample with its block size, which splits one stack into many entries."""
    keys = _text_label_keys(profile)
    if all(label.key in keys for labels in set(profile.labels or ()) for label in labels):
        return profile
    joined = merge([profile], lambda label: label.key in keys)
    return replace(joined, run=profile.run, notes=profile.notes)


def without_negatives(profile: Profile, view: str, format: str) -> tuple[Profile, list[str]]:
    """Of a difference, only what grew; and a note on the rest."""
    if all(min(each.values, default=0) >= 0 for each in profile.views.values()):
        return profile, []
    profile, notes = without_numeric_labels(profile), []
    if shrank := -sum(value for value in profile.views[view].values if value < 0):
        amount = format_amount(shrank, profile.unit)
        notes.append(f"{format} has no negative values: {amount} that shrank is left out")
    growth = {name: _growth(numbers) for name, numbers in profile.views.items()}
    return replace(profile, views=growth, notes=[*profile.notes, *notes]), notes


def _growth(view: View) -> View:
    counts = view.counts and [
        max(count, 0) if value > 0 else 0
        for count, value in zip(view.counts, view.values, strict=True)
    ]
    return View([max(value, 0) for value in view.values], counts, None, view.variances)


def process_of(profile: Profile) -> tuple[int, int] | None:
    """The same for all the dumps of one recording, and for nothing else."""
    pid = profile.run.pid
    is_known = pid is not None and profile.run.kind is not RunKind.DIFFERENCE
    return (pid or 0, profile.start_ns) if is_known and profile.start_ns else None


def _text_label_keys(profile: Profile) -> set[str]:
    sets = set(profile.labels or ())
    return {label.key for labels in sets for label in labels if isinstance(label.value, str)}


def _without_shared_error(old: Profile, new: Profile) -> list[Profile]:
    """A sample that is in both of two dumps cancels out, and so does its error."""
    before, after = dict(old.views), dict(new.views)
    if (view := before.get("allocated")) and view.variances:
        # One dump's samples are all in the other, so the variances subtract.
        before["allocated"] = replace(view, variances=[-variance for variance in view.variances])
    earlier, later = before.get("live"), after.get("live")
    if earlier and later and earlier.blocks and later.blocks:
        shared = set(earlier.blocks.ordinals) & set(later.blocks.ordinals)
        before["live"], after["live"] = _less(earlier, shared), _less(later, shared)
    return [replace(old, views=before), replace(new, views=after)]


def _less(view: View, ordinals: set[int]) -> View:
    if view.variances is None or view.blocks is None:
        return view
    variances = list(view.variances)
    for stack, size, weight, ordinal in zip(*view.blocks, strict=True):
        if ordinal in ordinals:
            variances[stack] = max(0, variances[stack] - block_variance(size, weight))
    return replace(view, variances=variances)


class Sum:
    """Adds profiles one at a time. It keeps each view and column that all of them have."""

    def __init__(self, keeps_label: Callable[[Label], bool] = bool) -> None:
        self._kept = cache(lambda labels: tuple(filter(keeps_label, labels)))
        self._total = Profile("bytes", [], [], {})
        self._labels: list[Labels] = []
        self._frame_numbers: dict[object, int] = {}
        self._entries: dict[Labels, dict[Stack, int]] = {}
        self._distinct: dict[Stack, Stack] = {}
        self._stack_frames = 0
        self._first_name = ""
        self._defaults: set[str] = set()
        self._notes: list[list[str]] = []

    def add(self, profile: Profile, name: str = "", sign: int = 1) -> None:
        """`name` is for error messages. An entry with no numbers or an empty stack is skipped."""
        total, name = self._total, name or f"profile {len(self._notes) + 1}"
        if not self._notes:
            self._start_as(profile, name)
        self._narrow_to(profile, name)
        self._describe(profile)
        pairs: list[tuple[list[Any], list[Any]]] = []
        for key, view in total.views.items():
            other = profile.view(key or None)
            if key == "live" and profile.run.is_gone:
                zeros: list[Any] = [0] * len(profile.stacks)
                other = View(zeros, zeros, None, zeros)
            pairs.append((view.values, _signed(other.values, sign)))
            if view.counts is not None:
                pairs.append((view.counts, _signed(other.counts or [], sign)))
            if view.variances is not None:
                pairs.append((view.variances, other.variances or []))
        if total.pprof and profile.pprof:
            both = zip(total.pprof.columns, profile.pprof.columns, strict=True)
            pairs += [(ours.values, _signed(theirs.values, sign)) for ours, theirs in both]
        is_used = list(map(bool, profile.stacks))
        if not any(all(amounts) for _, amounts in pairs):
            rows = zip(*(amounts for _, amounts in pairs), strict=True)
            is_used = list(map(and_, is_used, map(any, rows)))
        is_all_used = all(is_used)
        entries = self._entries_of(profile, is_used)
        for column, amounts in pairs:
            column += [0] * (len(total.stacks) - len(column))
            columns.add_at(
                column, entries, amounts if is_all_used else [*compress(amounts, is_used)]
            )

    def build(self) -> Profile:
        total, defaults = self._total, self._defaults - {UNLABELLED}
        total.default_view = defaults.pop() if len(defaults) == 1 else None
        total.labels = self._labels if any(self._entries) else None
        total.notes = combine_notes(self._notes)
        is_sum = self._notes[1:] or PEAK_NOTE.code in map(code_of, chain(*self._notes))
        if "peak" in total.views and is_sum:
            total.notes.append(PEAK_NOTE)
        return total

    def _start_as(self, profile: Profile, name: str) -> None:
        total, self._first_name = self._total, name
        total.unit, total.run, total.period = profile.unit, profile.run, profile.period
        total.views = {key: View([], [], None, []) for key in profile.views}
        if source := profile.pprof:
            total.pprof = source._replace(columns=[c._replace(values=[]) for c in source.columns])

    def _narrow_to(self, profile: Profile, name: str) -> None:
        """Drops what this profile lacks. An unlabelled view stands for any view."""
        total = self._total
        if profile.unit != total.unit:
            names = {profile.unit: name, total.unit: self._first_name}
            raise Error(
                f"{names['bytes']} measures bytes and {names['microseconds']} measures time, "
                "which cannot be combined"
            )
        if UNLABELLED not in profile.views:
            if unlabelled := total.views.get(UNLABELLED):
                total.views = {key: deepcopy(unlabelled) for key in HEAP_VIEWS}
            if total.views.keys().isdisjoint(profile.views):
                raise Error(
                    f"the profiles share no view: {name} has {', '.join(profile.views)}, "
                    f"and those before it have {', '.join(total.views)}"
                )
            total.views = {key: view for key, view in total.views.items() if key in profile.views}
        for key, view in total.views.items():
            other = profile.view(key or None)
            view.counts = None if other.counts is None else view.counts
            view.variances = None if other.variances is None else view.variances
        if len({p.pprof and tuple(c[:2] for c in p.pprof.columns) for p in (total, profile)}) > 1:
            total.pprof = None

    def _describe(self, profile: Profile) -> None:
        total = self._total
        self._notes.append(profile.notes)
        self._defaults.add(profile.choose_view())
        total.run = combine_runs([total.run, profile.run])
        total.period = total.period if total.period == profile.period else None
        starts = [each.start_ns for each in (total, profile) if each.start_ns is not None]
        total.start_ns = min(starts, default=None)
        if durations := [p.duration_ns for p in (total, profile) if p.duration_ns is not None]:
            total.duration_ns = max(durations) if total.unit == "bytes" else sum(durations)

    def _entries_of(self, profile: Profile, is_used: list[bool]) -> list[int]:
        """The index in the sum of each used entry, which is added if it is new."""
        numbers = list(map(self._frame_numbers.get, profile.frames, repeat(-1)))
        for at in compress(count(), map((-1).__eq__, numbers)):
            numbers[at] = self._number_of(profile.frames[at])
        stacks = columns.renumbered(list(compress(profile.stacks, is_used)), numbers)
        given = list(compress(profile.labels or repeat(()), is_used))
        # Entries share a few sets of labels, and hashing an id is faster than hashing a set.
        sets = dict(zip(ids := list(map(id, given)), given, strict=True))
        tables = {key: self._entries.setdefault(self._kept(sets[key]), {}) for key in sets}
        entries = list(map(dict.get, map(tables.__getitem__, ids), stacks, repeat(-1)))
        for at in compress(count(), map((-1).__eq__, entries)):
            # The entries of one stack share its tuple.
            stack = self._distinct.setdefault(stacks[at], stacks[at])
            entries[at] = tables[ids[at]].setdefault(stack, len(self._labels))
            if entries[at] == len(self._labels):
                self._total.stacks.append(stack)
                self._labels.append(self._kept(given[at]))
                self._stack_frames += len(stack)
        check_stack_frames(self._stack_frames)
        return entries

    def _number_of(self, frame: CallFrame) -> int:
        # Columns and the kind of code differ between tools, so they do not tell frames apart.
        key = valid_text(frame.function_name), valid_text(frame.url), frame.line
        number = self._frame_numbers.setdefault(key, len(self._total.frames))
        if number == len(self._total.frames):
            self._total.frames.append(frame)
        self._frame_numbers[frame] = number
        return number


def _signed(column: list[int], sign: int) -> list[int]:
    return column if sign > 0 else [-number for number in column]
