"""speedscope's own JSON: shared frames, and profiles that are samples or open and close events.

Each profile has its own unit. Those of one kind, such as threads, are added up.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

from devheap import __version__
from devheap.errors import InvalidProfile
from devheap.formats.devtools.encoding import dumps
from devheap.formats.source import Source
from devheap.formats.support import unitless
from devheap.formats.support.symbols import native_frame
from devheap.model.builder import ProfileBuilder, stack_of
from devheap.model.cpu_profile import CpuProfile
from devheap.model.cpu_totals import totals_of
from devheap.model.frames import CallFrame
from devheap.model.profile import MAX_DEPTH, Profile

_MICROSECONDS = {"nanoseconds": 1e-3, "microseconds": 1, "milliseconds": 1e3, "seconds": 1e6}


def detect(source: Source) -> bool:
    return source.json_has("shared", "profiles")


def read(source: Source) -> Profile:
    source.place = "$.shared.frames"
    frames = dict(enumerate(map(_frame, source.json["shared"]["frames"])))
    source.place = "$.profiles"
    units = {profile["unit"] for profile in source.json["profiles"]}
    if unknown := units - {"bytes", "none", *_MICROSECONDS}:
        raise InvalidProfile(f"speedscope has no unit {unknown.pop()!r:.30}")
    if "bytes" not in units and units & _MICROSECONDS.keys():
        return _read_time(source, frames)

    # memray puts a count of allocations, with no unit, beside its bytes.
    is_bytes = units != {"none"}
    builder = ProfileBuilder() if is_bytes else unitless.builder_for(source)
    indexes = {number: builder.frame(frame) for number, frame in frames.items()}
    for profile in _profiles(source, {"bytes" if is_bytes else "none"}):
        for stack, weight in _weighted_stacks(profile, frames):
            builder.add(map(indexes.__getitem__, stack), weight)
    built = builder.build(notes=[] if is_bytes else unitless.notes_for(source))
    return unitless.scaled(built, None if is_bytes else source.microseconds_per_count)


def _frame(frame: dict[str, Any]) -> CallFrame:
    name, file = frame["name"], frame.get("file") or ""
    line, column = frame.get("line") or 0, frame.get("col") or 0
    if (type(name), type(file), type(line), type(column)) != (str, str, int, int):
        raise InvalidProfile("a frame has a name or a position of the wrong type")
    return native_frame(name, file, line, column)


def _profiles(source: Source, units: set[str]) -> Iterator[dict[str, Any]]:
    for index, profile in enumerate(source.json["profiles"]):
        source.place = f"$.profiles[{index}]"
        if profile["unit"] in units:
            yield profile


def _weighted_stacks(profile: dict[str, Any], frames: dict[int, CallFrame]) -> Iterator[Any]:
    if profile["type"] == "evented":
        pairs = _spans(profile["events"])
    elif len(profile["samples"]) == len(profile["weights"]):
        pairs = zip(profile["samples"], profile["weights"], strict=True)
    else:
        raise InvalidProfile("`samples` and `weights` differ in length")
    for stack, weight in pairs:
        if not all(map(frames.__contains__, stack)):
            raise InvalidProfile("it names a frame that `shared.frames` lacks")
        yield stack, unitless.finite(weight)


def _spans(events: list[dict[str, Any]]) -> Iterator[tuple[Any, Any]]:
    """What is open between each event and the next."""
    stack: list[int] = []
    previous = None
    for index, event in enumerate(events):
        if previous is not None and event["at"] < previous:
            raise InvalidProfile(f"event {index} has an earlier time than the event before it")
        if stack and event["at"] != previous:
            yield stack[-MAX_DEPTH - 1 :], event["at"] - previous
        previous = event["at"]
        if event["type"] == "O":
            stack.append(event["frame"])
        elif not stack or stack.pop() != event["frame"]:
            raise InvalidProfile(f"event {index} closes a frame that is not the innermost open one")
    if stack:
        raise InvalidProfile("a frame is opened and never closed")


def _read_time(source: Source, frames: dict[int, CallFrame]) -> Profile:
    ordered = CpuProfile()
    elapsed = 0.0
    for profile in _profiles(source, set(_MICROSECONDS)):
        for stack, weight in _weighted_stacks(profile, frames):
            if weight < 0:
                raise InvalidProfile("a sample has a negative duration")
            # Rounding the clock, and not each sample, keeps very short ones in the total.
            elapsed += weight * _MICROSECONDS[profile["unit"]]
            node = ordered.node_for(map(frames.__getitem__, stack))
            ordered.add_sample(node, round(elapsed) - ordered.end_time)
    return totals_of(ordered)


def write(profile: Profile, view: str, stream: BinaryIO, keep_all: bool) -> list[str]:
    frames = profile.frames
    pairs: Any = zip(profile.stacks, profile.views[view].values, strict=True)
    if (ordered := profile.cpu_profile) and ordered.samples:
        numbers = {frame: index for index, frame in enumerate(frames)}
        parents = [node.parent for node in ordered.nodes]
        indexes = [numbers[node.call_frame] for node in ordered.nodes]
        stacks = {node: stack_of(node, parents, indexes) for node in set(ordered.samples)}
        pairs = zip(map(stacks.get, ordered.samples), ordered.durations(), strict=True)
    pairs = [(stack, weight) for stack, weight in pairs if weight]
    weights = [weight for _, weight in pairs]
    sampled = {
        "type": "sampled",
        "name": view or ("memory" if profile.unit == "bytes" else "time"),
        "unit": profile.unit,
        "startValue": 0,
        "endValue": sum(weights),
        "samples": [stack for stack, _ in pairs],
        "weights": weights,
    }
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"devheap@{__version__}",
        "shared": {"frames": list(map(_wire_frame, frames))},
        "profiles": [sampled],
    }
    stream.write(dumps(document) + b"\n")
    return []


def _wire_frame(frame: CallFrame) -> dict[str, Any]:
    place = {"file": frame.url, "line": frame.line, "col": frame.column}
    known = {key: value for key, value in place.items() if value}
    return {"name": frame.function_name or "(anonymous)", **known}
