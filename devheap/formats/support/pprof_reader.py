"""A pprof message as a Profile: some columns become views, and all are kept for writing back."""

from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.formats.support.pprof_messages import MAPPING_FLAGS, VIEW_PREFIXES, ProfileMessage
from devheap.formats.support.pprof_pruning import Pruner
from devheap.formats.support.symbols import address_frame, native_frame
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame, Mapping
from devheap.model.notes import Note
from devheap.model.profile import UNLABELLED, Column, Label, Period, PprofSource, Profile, View
from devheap.model.run import RunInfo
from devheap.model.variances import derive_variances

_MICROSECONDS = {"nanoseconds": 1e-3, "microseconds": 1, "milliseconds": 1e3, "seconds": 1e6}


class _Table(dict[int, Any]):
    """Ids are not indexes, and any may dangle."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __missing__(self, key: int) -> Any:
        raise InvalidProfile(f"{self._what} {key} is used but missing; it is damaged or cut off")


class _Kinds(NamedTuple):
    sizes: list[Column]
    times: list[Column]
    counts: list[Column]
    named: Column | None
    """The one that `default_sample_type` names."""


def read_pprof(source: Source) -> Profile:
    try:
        message = ProfileMessage.FromString(source.data)
    except DecodeError:
        raise InvalidProfile("its pprof data is damaged or cut off; copy it again") from None
    strings = _Table("string")
    strings.update(enumerate(s.decode(errors="backslashreplace") for s in message.string_table))
    columns = [Column(strings[kind.type], strings[kind.unit], []) for kind in message.sample_type]
    if not columns:
        raise InvalidProfile("it has no sample types; it is cut off, or not pprof data")
    mappings = {each.id: _mapping(each, strings) for each in message.mapping}
    profile = _read_samples(message, strings, mappings, columns)
    profile.pprof = PprofSource(
        columns,
        strings[message.default_sample_type],
        {
            mappings[m.id]: tuple(getattr(m, flag) for flag in MAPPING_FLAGS)
            for m in message.mapping
        },
        [strings[comment] for comment in message.comment],
        strings[message.doc_url],
    )
    profile.start_ns = message.time_nanos or None
    profile.duration_ns = message.duration_nanos or None
    if message.period or message.period_type.type:
        kind = message.period_type
        profile.period = Period(strings[kind.type], strings[kind.unit], message.period)
    _choose_views(profile, profile.pprof, source.microseconds_per_count)
    return profile


def _mapping(message: Any, strings: _Table) -> Mapping:
    places = message.memory_start, message.memory_limit, message.file_offset
    return Mapping(strings[message.filename], *places, strings[message.build_id])


def _read_samples(
    message: Any, strings: _Table, mappings: dict[int, Mapping], columns: list[Column]
) -> Profile:
    builder = ProfileBuilder((), other_columns=columns)
    pruner = Pruner(strings[message.drop_frames], strings[message.keep_frames])
    locations = _Table("location")
    for number, frames in _locations(message, strings, mappings).items():
        locations[number] = indexes = tuple(map(builder.frame, frames))
        pruner.consider(frames, indexes)

    @cache
    def label(key: int, text: int, number: int, unit: int) -> Label:
        return Label(strings[key], strings[text] if text else number, strings[unit])

    for index, sample in enumerate(message.sample):
        values = sample.value[:]
        if len(values) != len(columns):
            raise InvalidProfile(
                f"sample {index} has {len(values)} values for {len(columns)} types"
            )
        stack = chain.from_iterable(map(locations.__getitem__, sample.location_id[::-1]))
        labels = [label(each.key, each.str, each.num, each.num_unit) for each in sample.label]
        builder.add(pruner.prune(stack), *values, labels=tuple(sorted(labels, key=itemgetter(0))))
    return builder.build(notes=pruner.notes)


def _locations(
    message: Any, strings: _Table, mappings: dict[int, Mapping]
) -> dict[int, list[CallFrame]]:
    """Each location's frames, outermost first."""
    functions = _Table("function")
    functions.update((function.id, function) for function in message.function)
    locations = {}
    for location in message.location:
        address, mapping = location.address, mappings.get(location.mapping_id)
        frames: list[CallFrame] = []
        for line in reversed(location.line):
            function = functions[line.function_id]
            symbol, file = strings[function.system_name], strings[function.filename]
            name = strings[function.name] or symbol
            frame = native_frame(name, file, line.line, line.column, inlined=bool(frames))
            frames.append(frame._replace(symbol=symbol, start_line=function.start_line))
        if not frames and mapping and mapping.path and address >= mapping.start:
            frames = [address_frame(address - mapping.start + mapping.offset, mapping.path)]
        elif not frames:
            frames = [address_frame(address, mapping.path if mapping else "")]
        locations[location.id] = [f._replace(address=address, mapping=mapping) for f in frames]
    return locations


def _choose_views(profile: Profile, source: PprofSource, per_count: float | None) -> None:
    columns = source.columns
    kinds = _Kinds(
        [column for column in columns if column.unit.lower() == "bytes"],
        [column for column in columns if column.unit.lower() in _MICROSECONDS],
        [column for column in columns if column.unit.lower() == "count"],
        next((column for column in columns if column.name and column.name == source.default), None),
    )
    if kinds.sizes and not (kinds.times and (per_count or kinds.named in kinds.times)):
        _choose_memory(profile, kinds, kinds.named or columns[-1])
        return
    if kinds.times:
        column = kinds.named if kinds.named and kinds.named in kinds.times else kinds.times[-1]
        factor = _MICROSECONDS[column.unit.lower()]
    elif per_count:
        column, factor = kinds.named or columns[-1], per_count
        profile.pprof = None  # The user has said what the counts are, so write that.
    else:
        listed = ", ".join(f"{column.name} ({column.unit})" for column in columns[:5])
        raise InvalidProfile(
            f"it counts {listed}, not bytes or time; for CPU samples, give a unit: --unit 10ms"
        )
    profile.unit = "microseconds"
    profile.views[UNLABELLED] = View([round(value * factor) for value in column.values])


def _view_of(column: Column) -> str:
    views = (view for view, prefixes in VIEW_PREFIXES.items() if column.name.startswith(prefixes))
    return next(views, UNLABELLED)


def _choose_memory(profile: Profile, kinds: _Kinds, default: Column) -> None:
    # Within a view the last of these wins. tcmalloc follows `space` with parts of it.
    ranked = sorted(kinds.sizes, key=lambda c: (c is kinds.named, c.name == "space", any(c.values)))
    sizes = {_view_of(column): column for column in ranked}
    if UNLABELLED in sizes and sizes[UNLABELLED] is kinds.named:
        sizes = {UNLABELLED: sizes[UNLABELLED]}
    elif len(sizes) > 1:
        sizes.pop(UNLABELLED, None)
    counts = {_view_of(column): column.values for column in kinds.counts}
    is_counted = counts.keys() >= sizes.keys()
    for view in dict.fromkeys(map(_view_of, kinds.sizes)):
        if view in sizes:
            profile.views[view] = View(sizes[view].values, counts[view] if is_counted else None)
    profile.default_view = _view_of(default) if _view_of(default) in sizes else None

    read = [column.name for column in sizes.values()]
    if unread := [column.name for column in kinds.sizes if column.name not in read]:
        text = f"it is read as {', '.join(read)}; it also holds {', '.join(unread[:8])}"
        profile.notes.append(Note("other-columns", text))
    if kinds.times:
        text = f"it also holds {kinds.times[-1].name}; --unit 1us reads that instead"
        profile.notes.append(Note("other-columns", text))
    if (period := profile.period) and period.unit == "bytes" and period.amount > 0:
        profile.run = RunInfo(interval=period.amount)
        # A period of 1 may only mean that none was known, and a duration marks a difference.
        if period.amount > 1 and not profile.duration_ns:
            derive_variances(profile, period.amount)
