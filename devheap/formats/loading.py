"""Reads a profile of any format: opens, unpacks, detects, parses and checks it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

from devheap import columns
from devheap.errors import Error, InvalidProfile, UsageError
from devheap.files import StrPath
from devheap.formats.registry import FORMATS, READABLE, Format
from devheap.formats.source import Progress, Source, display_name, open_source
from devheap.model.cpu_profile import CpuProfile
from devheap.model.cpu_totals import samples_of
from devheap.model.notes import Note
from devheap.model.profile import Profile
from devheap.model.run import RunKind
from devheap.model.sampling_info import SamplingInfo
from devheap.model.variances import exact
from devheap.units import parse_seconds

LARGEST_NUMBER = 2**63 - 1


def load(
    path: StrPath, view: str | None = None, *, format: str | None = None, unit: str | None = None
) -> SamplingInfo | CpuProfile:
    """Read any profile that devheap knows: a SamplingInfo for memory, a CpuProfile for time.

    `format` skips detection. `unit`, such as "10ms", is what a count in folded stacks stands for.
    """
    profile = read_profile(path, view, format=format, unit=unit)
    if profile.unit == "bytes":
        return SamplingInfo(profile, view)
    return samples_of(profile)


def read_profile(
    path: StrPath,
    view: str | None = None,
    *,
    format: str | None = None,
    unit: str | None = None,
    native_frames: bool = False,
    progress: Progress | None = None,
) -> Profile:
    """The whole profile, which is sure to have `view`."""
    if format is not None and format not in READABLE:
        raise UsageError(f"there is no format {format!r}; choose from {', '.join(READABLE)}")
    microseconds = _microseconds(unit)
    with open_source(path, progress) as source:
        source.microseconds_per_count = microseconds
        source.unit_was_given = unit is not None
        source.wants_native_frames = native_frames
        profile = _read(source, READABLE[format] if format else detect(source))
    try:
        check_range(profile)
        chosen = profile.choose_view(view)
    except Error as error:
        raise type(error)(f"{display_name(path)}: {error}") from None
    if not any(any(numbers.values) for numbers in profile.views.values()):
        profile.notes.append(Note("empty", "the profile is empty: it holds no samples"))
    elif not any(profile.views[chosen].values):
        others = [name for name, numbers in profile.views.items() if any(numbers.values)]
        text = f"its {chosen} view is empty; it also has {', '.join(others)}"
        profile.notes.append(Note("empty", text))
    profile.notes = list(dict.fromkeys(profile.notes))
    return profile


def peek_at_run(path: StrPath) -> Profile | None:
    """If a file holds one process that we recorded: its run and times, without its stacks."""
    if path == "-" or not os.path.isfile(path):  # A pipe can be read only once.
        return None
    with suppress(Error), open_source(path) as source:
        for module in (READABLE[name].module for name in ("recording", "heapprofile")):
            header: Profile | None = module.peek(source)
            if header and header.run.kind is RunKind.PROCESS and header.start_ns:
                return header
    return None


def _microseconds(unit: str | None) -> float | None:
    if unit is None or unit.lower() in ("b", "byte", "bytes"):
        return None
    if not unit[-1:].isalpha():
        raise UsageError(f"unit {unit!r} names no unit; write bytes, or a time like 10ms")
    return parse_seconds(f"1{unit}" if unit.isalpha() else unit, "unit") * 1e6


def detect(source: Source) -> Format:
    for format in FORMATS:
        if format.module.detect(source):
            return format
    source.raise_if_cut_off()
    if source.json is None and any(
        line.startswith(('{"', "[{")) or line == "{" for line in source.head_lines[1:5]
    ):
        raise InvalidProfile("other text comes before its JSON; remove that text")
    what = "it is not" if source.json is None else "it is JSON, but not"
    raise InvalidProfile(f"{what} a profile in a format that we read: {', '.join(READABLE)}")


def _read(source: Source, format: Format) -> Profile:
    try:
        profile: Profile = format.module.read(source)
    except Error:
        raise
    # Readers name the faults that they expect. This spares them a check on every field.
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        source.raise_if_cut_off()
        if not format.module.detect(source):
            raise InvalidProfile(f"this is not {format.name} data; leave out --from") from error
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InvalidProfile(f"this is not valid {format.name} data ({cause:.120})") from error
    return exact(profile) if format.is_exact else profile


def _is_too_large(column: Sequence[int]) -> bool:
    bounds = columns.bounds(column, 1)
    if bounds and max(-bounds[0], bounds[1]) * len(column) <= LARGEST_NUMBER:
        return False
    return sum(map(abs, column)) > LARGEST_NUMBER


def check_range(profile: Profile) -> None:
    """Every format that we write holds 64-bit numbers."""
    every: list[Sequence[int]] = [
        list(filter(None, map(attrgetter(name), profile.frames))) for name in ("line", "column")
    ]
    for view in profile.views.values():
        every += [view.values, view.counts or [], *(view.blocks or ())]
    every += [column.values for column in (profile.pprof.columns if profile.pprof else ())]
    if any(map(_is_too_large, every)):
        raise InvalidProfile("its numbers add up to more than 64 bits hold; it is damaged")
