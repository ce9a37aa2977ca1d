"""Adding profiles together, and taking one from another."""

from collections.abc import Sequence
from typing import Any

from devheap.errors import Error
from devheap.model.builder import ProfileBuilder
from devheap.model.notes import Note, code_of, combine_notes
from devheap.model.profile import HEAP_VIEWS, UNLABELLED, Profile

PEAK_NOTE = Note(
    "peak-sum", "peak is a sum of peaks, which may have come at different times: an upper bound"
)


def merge(profiles: Sequence[Profile], names: Sequence[str] = ()) -> Profile:
    """The sum, in every view that all of them have. `names` are for error messages."""
    merged = _combine(profiles, [1] * len(profiles), names)
    is_sum = len(profiles) > 1 or any(code_of(n) == "peak-sum" for p in profiles for n in p.notes)
    if "peak" in merged.views and is_sum:
        merged.notes.append(PEAK_NOTE)
    return merged


def difference(old: Profile, new: Profile, names: Sequence[str] = ()) -> Profile:
    """What grew, as positive values, and what shrank, as negative ones."""
    return _combine([old, new], [-1, 1], names)


def _combine(profiles: Sequence[Profile], signs: Sequence[int], names: Sequence[str]) -> Profile:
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
    builder = ProfileBuilder(views, next(iter(units), "bytes"), counted, with_variances)

    # Columns and the kind of code differ between tools, and do not tell two frames apart.
    numbers: dict[tuple[str, str, int | None], int] = {}
    for profile, own, sign in zip(profiles, chosen, signs, strict=True):
        for frame in profile.frames:
            if frame[:3] not in numbers:
                numbers[frame[:3]] = builder.frame(frame)
        renumber = [numbers[frame[:3]] for frame in profile.frames].__getitem__
        columns = [view.values for view in own] + [view.counts or [] for view in own if counted]
        signed: list[Sequence[float]] = [[sign * n for n in column] for column in columns]
        signed += [view.variances or [] for view in own if with_variances]
        for index, (stack, *amounts) in enumerate(zip(profile.stacks, *signed, strict=True)):
            if any(amounts):
                builder.add(map(renumber, stack), *amounts, labels=profile.labels_of(index))

    defaults = {p.choose_view() for p in profiles} - {UNLABELLED}
    combined = builder.build(defaults.pop() if len(defaults) == 1 else None)
    combined.facts = _shared_facts(profiles)
    combined.notes += combine_notes([profile.notes for profile in profiles])
    if len(periods := {profile.period for profile in profiles}) == 1:
        combined.period = periods.pop()
    if starts := [p.start_ns for p in profiles if p.start_ns is not None]:
        combined.start_ns = min(starts)
    # As pprof does: time profiles of one length each make one of their total length.
    if durations := [p.duration_ns for p in profiles if p.duration_ns is not None]:
        is_total = combined.unit != "bytes" and min(signs) > 0
        combined.duration_ns = sum(durations) if is_total else max(durations)
    return combined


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


def _shared_facts(profiles: Sequence[Profile]) -> dict[str, Any]:
    """Those on which all agree, and the library folders of any."""
    facts = {
        key: value
        for key, value in (profiles[0].facts.items() if profiles else ())
        if all(profile.facts.get(key) == value for profile in profiles) and "rss" not in key
    }
    if paths := {path for p in profiles for path in p.facts.get("library_paths") or ()}:
        facts["library_paths"] = sorted(paths)
    return facts
