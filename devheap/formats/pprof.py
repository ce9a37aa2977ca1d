"""pprof's protobuf: samples with a value for each sample type, and locations listed leaf first."""

import gzip
import re
import time
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from devheap.devtools.encoding import valid_text
from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.formats.support import unitless
from devheap.formats.support.symbols import address_frame, native_frame
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame
from devheap.model.profile import UNLABELLED, Profile

# The first byte of each of Profile's fields. There is no magic number.
_TAGS = bytes([0x0A, 0x12, 0x1A, 0x22, 0x2A, 0x32, 0x38, 0x40, 0x48, 0x50, 0x5A, 0x60, 0x6A, 0x70])
_MICROSECONDS = {"nanoseconds": 1e-3, "microseconds": 1, "milliseconds": 1e3, "seconds": 1e6}
# How sample types begin. Go's names come first; Datadog's Python and Ruby profilers say `heap-`.
_PREFIXES = {"allocated": ("alloc",), "live": ("inuse", "heap"), "peak": ("peak",)}


class _Column(NamedTuple):
    position: int
    name: str
    unit: str

    @property
    def view(self) -> str:
        views = (view for view, prefixes in _PREFIXES.items() if self.name.startswith(prefixes))
        return next(views, UNLABELLED)


def detect(source: Source) -> bool:
    return source.head[0] in _TAGS and bool(re.search(rb"[\x00-\x08]", source.head[:256]))


def read(source: Source) -> Profile:
    from google.protobuf.message import DecodeError

    from devheap.formats.support.pprof_messages import ProfileMessage

    try:
        message = ProfileMessage.FromString(source.data)
    except DecodeError:
        raise InvalidProfile("its pprof data is damaged or cut off; copy it again") from None
    strings = _Table("string")
    strings.update(enumerate(s.decode(errors="backslashreplace") for s in message.string_table))
    columns = [
        _Column(index, strings[kind.type], strings[kind.unit].lower())
        for index, kind in enumerate(message.sample_type)
    ]
    if not columns:
        raise InvalidProfile("it has no sample types; it is cut off, or not pprof data")
    named = strings[message.default_sample_type]
    default = next((column for column in columns if column.name == named), columns[-1])

    sizes = [column for column in columns if column.unit == "bytes"]
    times = [column for column in columns if column.unit in _MICROSECONDS]
    wants_time = source.microseconds_per_count or (named and default in times)
    if sizes and not (times and wants_time):
        profile = _read_memory(message, strings, columns, default)
        if times:
            profile.notes.append(f"it also holds {times[-1].name}; --unit 1us reads that instead")
        return profile
    if times:
        column = default if default in times else times[-1]
        factor = _MICROSECONDS[column.unit]
    elif source.microseconds_per_count:
        column, factor = default, source.microseconds_per_count
    else:
        kinds = ", ".join(f"{column.name} ({column.unit})" for column in columns[:5])
        raise InvalidProfile(
            f"it counts {kinds}, neither bytes nor time; for CPU samples pass, say, --unit 10ms"
        )
    builder = ProfileBuilder(unit="microseconds")
    _add_samples(builder, message, strings, [column])
    return unitless.scaled(builder.build(), factor)


class _Table(dict[int, Any]):
    """Ids are not indexes, and any may dangle."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __missing__(self, key: int) -> Any:
        raise InvalidProfile(f"{self._what} {key} is used but missing; it is damaged or cut off")


def _read_memory(
    message: Any, strings: _Table, columns: list[_Column], default: _Column
) -> Profile:
    sizes = {column.view: column for column in columns if column.unit == "bytes"}
    if len(sizes) > 1:
        sizes.pop(UNLABELLED, None)
    counts = {column.view: column for column in columns if column.unit == "count"}
    chosen = list(sizes.values())
    if counted := counts.keys() >= sizes.keys():
        chosen += [counts[view] for view in sizes]
    builder = ProfileBuilder(sizes, counted=counted)
    _add_samples(builder, message, strings, chosen)
    profile = builder.build(default.view if default.view in sizes else None)
    if message.period > 0 and strings[message.period_type.unit] == "bytes":
        profile.facts["interval"] = message.period
    return profile


def _add_samples(
    builder: ProfileBuilder, message: Any, strings: _Table, columns: list[_Column]
) -> None:
    frames_at = _locations(builder, message, strings).__getitem__
    positions, width = [column.position for column in columns], len(message.sample_type)
    for index, sample in enumerate(message.sample):
        values = sample.value[:]
        if len(values) != width:
            raise InvalidProfile(f"sample {index} has {len(values)} values for {width} types")
        stack = chain.from_iterable(map(frames_at, sample.location_id[::-1]))
        builder.add(stack, *map(values.__getitem__, positions))


def _locations(builder: ProfileBuilder, message: Any, strings: _Table) -> _Table:
    """Each location's frames, outermost first."""
    functions, locations = _Table("function"), _Table("location")
    for function in message.function:
        name = strings[function.name] or strings[function.system_name]
        functions[function.id] = name, strings[function.filename]
    mappings = {mapping.id: mapping for mapping in message.mapping}
    for location in message.location:
        frames: list[CallFrame] = []
        for line in reversed(location.line):
            name, file = functions[line.function_id]
            frames.append(native_frame(name, file, line.line, line.column, inlined=bool(frames)))
        if not frames:
            mapping = mappings.get(location.mapping_id)
            module, offset = strings[mapping.filename] if mapping else "", location.address
            if mapping and module and offset >= mapping.memory_start:
                offset += mapping.file_offset - mapping.memory_start
            frames = [address_frame(offset, module)]
        locations[location.id] = tuple(map(builder.frame, frames))
    return locations


def write(profile: Profile, view: str, stream: BinaryIO, keep_all: bool) -> list[str]:
    from devheap.formats.support.pprof_messages import ProfileMessage

    message = ProfileMessage(time_nanos=time.time_ns())
    strings = {"": 0}

    def string(text: str) -> int:
        return strings.setdefault(text, len(strings))

    columns = _written_columns(profile)
    for name, unit in columns:
        message.sample_type.add(type=string(name), unit=string(unit))
    if profile.unit == "bytes":
        message.period_type.type, message.period_type.unit = string("space"), string("bytes")
        message.period = min(int(profile.facts.get("interval") or 1), 2**62)
        message.default_sample_type = string(f"{_PREFIXES[view or 'live'][0]}_space")
    else:
        message.period_type.CopyFrom(message.sample_type[0])
        message.period = 1000

    # Without these flags, pprof looks for a binary to take names from.
    flags = {"has_functions": True, "has_filenames": True, "has_line_numbers": True}
    message.mapping.add(id=1, filename=string("devheap"), **flags)
    functions: dict[tuple[int, int], int] = {}
    for number, frame in enumerate(profile.frames, 1):
        key = string(frame.function_name or "(anonymous)"), string(frame.url)
        if key not in functions:
            functions[key] = len(functions) + 1
            # With a system name, pprof would take `<module>` for a C++ template and erase it.
            message.function.add(id=functions[key], name=key[0], filename=key[1])
        line = message.location.add(id=number, mapping_id=1).line
        line.add(function_id=functions[key], line=frame.line or 0, column=frame.column or 0)
    for stack, *values in zip(profile.stacks, *columns.values(), strict=True):
        if any(values):
            message.sample.add(location_id=[index + 1 for index in stack[::-1]], value=values)
    message.string_table.extend(valid_text(text).encode() for text in strings)
    stream.write(gzip.compress(message.SerializeToString(), compresslevel=6))
    return []


def _written_columns(profile: Profile) -> dict[tuple[str, str], list[int]]:
    """Go's sample types in Go's order, which continuous profilers expect; `peak_` is ours."""
    if profile.unit != "bytes":
        times = profile.views[UNLABELLED].values
        if sum(map(abs, times)) * 1000 >= 2**63:
            raise InvalidProfile("this profile's times are too long for pprof's nanoseconds")
        return {("cpu", "nanoseconds"): [value * 1000 for value in times]}
    views = {name or "live": view for name, view in profile.views.items()}
    columns = {}
    for name, (prefix, *_) in _PREFIXES.items():
        if name in views:
            if (counts := views[name].counts) is not None:
                columns[f"{prefix}_objects", "count"] = counts
            columns[f"{prefix}_space", "bytes"] = views[name].values
    return columns
