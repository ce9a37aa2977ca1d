"""Adding profiles together, and taking one from another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from devheap.errors import Error
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import valid_text
from devheap.model.notes import Note, code_of, combine_notes
from devheap.model.profile import HEAP_VIEWS, UNLABELLED, Label, Labels, PprofSource, Profile, View
from devheap.model.run import RunKind, combine_runs
from devheap.model.variances import block_variance

PEAK_NOTE = Note(
    "peak-sum", "peak is a sum of peaks, which may have come at different times: an upper bound"
)


def merge(profiles: Sequence[Profile], names: Sequence[str] = ()) -> Profile:
    """The sum, in every view that all of them have. `names` are for error messages."""
    merged = _combine(profiles, [1] * len(profiles), names, lambda label: True)
    is_sum = len(profiles) > 1 or any(code_of(n) == "peak-sum" for p in profiles for n in p.notes)
    if "peak" in merged.views and is_sum:
        merged.notes.append(PEAK_NOTE)
    return merged


def difference(old: Profile, new: Profile, names: Sequence[str] = ()) -> Profile:
    """What grew, as positive values, and what shrank, as negative ones."""
    # A label that only one side has would keep equal stacks from cancelling out.
    keys = _text_label_keys(old) & _text_label_keys(new)
    is_one_run = process_of(old) is not None and process_of(old) == process_of(new)
    both = _without_shared_error(old, new) if is_one_run else [old, new]
    change = _combine(both, [-1, 1], names, lambda label: label.key in keys)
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
    joined = _combine([profile], [1], (), lambda label: label.key in keys)
    return replace(joined, run=profile.run, notes=profile.notes)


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


def _combine(
    profiles: Sequence[Profile],
    signs: Sequence[int],
    names: Sequence[str],
    keeps_label: Callable[[Label], bool],
) -> Profile:
    names = names or [f"profile {number}" for number in range(1, len(profiles) + 1)]
    units = {profile.unit: name for profile, name in zip(profiles, names, strict=True)}
    if len(units) > 1:
        raise Error(
            f"{units['bytes']} measures bytes and {units['microseconds']} measures time, "
            "which cannot be combined"
        )
    views = _shared_views(profiles, names)
    chosen = [[p.views[p.choose_view(view or None)] for view in views] for p in profiles]
    counted = all(view.counts is not None for own in chosen for view in own)
    with_variances = all(view.variances is not None for own in chosen for view in own)
    source = _shared_pprof_source(profiles)
    builder = ProfileBuilder(
        views, next(iter(units), "bytes"), counted, with_variances, source and source.columns
    )

    @cache
    def kept(labels: Labels) -> Labels:
        return tuple(filter(keeps_label, labels))

    # Columns and the kind of code differ between tools, and do not tell two frames apart.
    numbers: dict[tuple[str, str, int | None], int] = {}
    for profile, own, sign in zip(profiles, chosen, signs, strict=True):
        renumbered = []
        for frame in profile.frames:
            key = valid_text(frame.function_name), valid_text(frame.url), frame.line
            if key not in numbers:
                numbers[key] = builder.frame(frame)
            renumbered.append(numbers[key])
        columns: list[Sequence[float]] = [_signed(view.values, sign) for view in own]
        columns += [_signed(view.counts or [], sign) for view in own if counted]
        columns += [view.variances or [] for view in own if with_variances]
        if source and profile.pprof:
            columns += [_signed(column.values, sign) for column in profile.pprof.columns]
        for index, (stack, *amounts) in enumerate(zip(profile.stacks, *columns, strict=True)):
            if any(amounts):
                frames = map(renumbered.__getitem__, stack)
                builder.add(frames, *amounts, labels=kept(profile.labels_of(index)))

    defaults = {p.choose_view() for p in profiles} - {UNLABELLED}
    combined = builder.build(defaults.pop() if len(defaults) == 1 else None)
    combined.pprof = source
    _describe(combined, profiles)
    return combined


def _signed(column: list[int], sign: int) -> list[int]:
    return column if sign > 0 else [-number for number in column]


def _shared_pprof_source(profiles: Sequence[Profile]) -> PprofSource | None:
    """With empty columns, if all the profiles came from pprof files of the same sample types."""
    kinds = {p.pprof and tuple(column[:2] for column in p.pprof.columns) for p in profiles}
    if len(kinds) != 1 or not (first := profiles[0].pprof):
        return None
    return first._replace(columns=[column._replace(values=[]) for column in first.columns])


def _describe(combined: Profile, profiles: Sequence[Profile]) -> None:
    combined.run = combine_runs([profile.run for profile in profiles])
    combined.notes += combine_notes([profile.notes for profile in profiles])
    if len(periods := {profile.period for profile in profiles}) == 1:
        combined.period = periods.pop()
    if starts := [p.start_ns for p in profiles if p.start_ns is not None]:
        combined.start_ns = min(starts)
    if durations := [p.duration_ns for p in profiles if p.duration_ns is not None]:
        combined.duration_ns = max(durations) if combined.unit == "bytes" else sum(durations)


def _shared_views(profiles: Sequence[Profile], names: Sequence[str]) -> list[str]:
    labelled = [
        pair for pair in zip(profiles, names, strict=True) if UNLABELLED not in pair[0].views
    ]
    if not labelled:
        return [UNLABELLED]
    shared = list(HEAP_VIEWS)
    for profile, name in labelled:
        if not (left := [view for view in shared if view in profile.views]):
            raise Error(
                f"the profiles share no view: {name} has {', '.join(profile.views)}, "
                f"and those before it have {', '.join(shared)}"
            )
        shared = left
    return shared
