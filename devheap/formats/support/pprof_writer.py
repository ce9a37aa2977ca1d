"""Writes a Profile as pprof. One that was read from pprof gets its own columns back."""

import gzip
import hashlib
import time
from typing import BinaryIO

from devheap.errors import InvalidProfile
from devheap.formats.support.pprof_messages import MAPPING_FLAGS, VIEW_PREFIXES, ProfileMessage
from devheap.formats.support.symbols import is_bare_address
from devheap.model.frames import CallFrame, CodeType, Mapping, valid_text
from devheap.model.profile import UNLABELLED, Column, Period, PprofSource, Profile, Stack
from devheap.model.run import RunKind

# Frames that are no machine code need a mapping too, or pprof looks for a binary to name them.
_NO_BINARY = Mapping("devheap")
_MADE_UP = 1 << 62
"""No real address has this bit."""


def write_pprof(profile: Profile, view: str, stream: BinaryIO) -> None:
    stream.write(gzip.compress(_Writer(profile).encode(view), compresslevel=6))


class _Writer:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._message = ProfileMessage()
        self._strings = {"": 0}
        self._mappings: dict[Mapping | None, int] = {}
        self._functions: dict[tuple[str, str, str, int], int] = {}
        self._locations: dict[Stack, int] = {}
        self._inlined = {
            index
            for index, frame in enumerate(profile.frames)
            if frame.code_type == CodeType.INLINED and (frame.address or profile.pprof)
        }

    def encode(self, view: str) -> bytes:
        profile, message, string = self._profile, self._message, self._string
        source = profile.pprof or _usual_source(profile, view)
        for name, unit, _ in source.columns:
            message.sample_type.add(type=string(name), unit=string(unit))
        message.default_sample_type = string(source.default)
        message.comment.extend(map(string, source.comments))
        message.doc_url = string(source.doc_url)
        message.time_nanos, message.duration_nanos = _times(profile)
        if period := profile.period if profile.pprof else _usual_period(profile):
            message.period_type.type = string(period.kind)
            message.period_type.unit = string(period.unit)
            message.period = period.amount
        self._add_mappings(source)
        columns = [column.values for column in source.columns]
        for index, (stack, *values) in enumerate(zip(profile.stacks, *columns, strict=True)):
            if any(values):
                sample = message.sample.add(location_id=self._locate(stack), value=values)
                for key, value, unit in profile.labels_of(index):
                    if isinstance(value, str):
                        sample.label.add(key=string(key), str=string(value))
                    else:
                        sample.label.add(key=string(key), num=value, num_unit=string(unit))
        message.string_table.extend(valid_text(text).encode() for text in self._strings)
        return bytes(message.SerializeToString())

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))

    def _add_mappings(self, source: PprofSource) -> None:
        frames, flags = self._profile.frames, dict(source.mappings)
        unnamed = {frame.mapping for frame in frames if is_bare_address(frame)}
        fallback = None if self._profile.pprof else _NO_BINARY
        for mapping in dict.fromkeys(frame.mapping or fallback for frame in frames):
            if mapping:
                flags.setdefault(mapping, (mapping not in unnamed,) * 3 + (False,))
        for number, (mapping, has) in enumerate(flags.items(), 1):
            self._mappings[mapping] = number
            self._message.mapping.add(
                id=number,
                memory_start=mapping.start,
                memory_limit=mapping.limit,
                file_offset=mapping.offset,
                filename=self._string(mapping.path),
                build_id=self._string(mapping.build_id),
                **dict(zip(MAPPING_FLAGS, has, strict=True)),
            )
        self._mappings[None] = self._mappings.get(fallback, 0)

    def _locate(self, stack: Stack) -> list[int]:
        """Leaf first. Inlined frames share a location with the frame that they lie in."""
        frames, numbers, end = self._profile.frames, [], len(stack)
        for at in reversed(range(end)):
            is_inside = at and stack[at] in self._inlined
            if not (is_inside and frames[stack[at]].address == frames[stack[at - 1]].address):
                group, end = stack[at:end], at
                numbers.append(self._locations.get(group) or self._add_location(group))
        return numbers

    def _add_location(self, group: Stack) -> int:
        frames, string = [self._profile.frames[index] for index in reversed(group)], self._string
        number = self._locations[group] = len(self._locations) + 1
        has_address = frames[0].address or frames[0].mapping or self._profile.pprof
        location = self._message.location.add(
            id=number,
            mapping_id=self._mappings[frames[0].mapping],
            address=frames[0].address if has_address else _made_up_address(frames[0]),
        )
        # With no line, pprof can still name an address from the binary.
        for frame in () if is_bare_address(frames[0]) else frames:
            # A made-up system name would make pprof erase `<module>` as a C++ template.
            key = frame.function_name or "(anonymous)", frame.symbol, frame.url, frame.start_line
            if key not in self._functions:
                self._functions[key] = len(self._functions) + 1
                self._message.function.add(
                    id=self._functions[key],
                    name=string(key[0]),
                    system_name=string(frame.symbol),
                    filename=string(frame.url),
                    start_line=frame.start_line,
                )
            line, column = frame.line or 0, frame.column or 0
            location.line.add(function_id=self._functions[key], line=line, column=column)
        return number


def _made_up_address(frame: CallFrame) -> int:
    """Pyroscope's agent tells stacks apart by address alone, from one scrape to the next."""
    place = f"{frame.url}\0{frame.function_name}\0{frame.line}\0{frame.column}"
    digest = hashlib.blake2b(place.encode(errors="surrogatepass"), digest_size=8).digest()
    return _MADE_UP | int.from_bytes(digest) % _MADE_UP


def _usual_source(profile: Profile, view: str) -> PprofSource:
    """Go's sample types in Go's order, which continuous profilers expect; `peak_` is ours."""
    if profile.unit != "bytes":
        times = profile.views[UNLABELLED].values
        if sum(map(abs, times)) * 1000 >= 2**63:
            raise InvalidProfile("this profile's times are too long for pprof's nanoseconds")
        column = Column("cpu", "nanoseconds", [value * 1000 for value in times])
        return PprofSource([column], "", {}, profile.notes)
    views = {name or "live": numbers for name, numbers in profile.views.items()}
    columns = []
    for name, (prefix, *_) in VIEW_PREFIXES.items():
        if name in views:
            if (counts := views[name].counts) is not None:
                columns.append(Column(f"{prefix}_objects", "count", counts))
            columns.append(Column(f"{prefix}_space", "bytes", views[name].values))
    return PprofSource(columns, f"{VIEW_PREFIXES[view or 'live'][0]}_space", {}, profile.notes)


def _usual_period(profile: Profile) -> Period:
    if profile.unit == "bytes":
        return Period("space", "bytes", min(int(profile.run.interval or 1), 2**62))
    is_time = profile.period and profile.period.unit == "nanoseconds"
    return profile.period if profile.period and is_time else Period("cpu", "nanoseconds", 1000)


def _times(profile: Profile) -> tuple[int, int]:
    """The time and the duration. Parca takes a profile with a duration for a sum over it."""
    start, duration = profile.start_ns or 0, profile.duration_ns or 0
    if profile.unit != "bytes":
        duration = duration or 1000 * sum(map(abs, profile.views[UNLABELLED].values))
    elif not (profile.pprof or profile.run.kind is RunKind.DIFFERENCE):
        start, duration = profile.end_ns or 0, 0
    if not profile.pprof:
        start = start or time.time_ns()
    return min(start, 2**63 - 1), min(duration, 2**63 - 1)
