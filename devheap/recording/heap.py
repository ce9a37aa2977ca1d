"""Reads a recorder's tables, whose layout `_native/sampler/store.h` gives.

They come from a running sampler, or from the file that a killed process left behind.
"""

import os
import struct
from collections.abc import Iterator
from enum import IntFlag
from operator import itemgetter
from typing import Any, NamedTuple

from devheap.errors import InvalidProfile
from devheap.model.builder import ProfileBuilder, stack_of
from devheap.model.frames import CallFrame, CodeType, synthetic
from devheap.model.profile import HEAP_VIEWS, Blocks, Profile
from devheap.report.residency import Residency, explain_residency

MAGIC = b"devheap recording"
VERSION = 1

_HEADER = struct.Struct("<128x21Q")
_FRAME = struct.Struct("<IIiII")
_NODE = struct.Struct("<II8Q")
_BLOCK = struct.Struct("<QQQIf")
_CODE_TYPES = (CodeType.PYTHON, CodeType.INLINED, CodeType.SYNTHETIC)
_COUNT_UNIT = 256
_CUT_OFF = "this recording is cut off; copy the file again"


class Flag(IntFlag):
    SEALED = 1
    FOLDED = 2
    LOST_HOOKS = 4
    NATIVE = 8
    COMPLAINED = 16
    ABANDONED = 32


_NOTES = {
    Flag.FOLDED: "the program had more distinct stacks than we keep, so some are under (other)",
    Flag.LOST_HOOKS: "another tool took our hooks out for a time, so sizes may be wrong; "
    "memray does that, and so does tracemalloc.stop() unless tracemalloc started after devheap",
    Flag.ABANDONED: "this file could not grow, so it lacks the last part of the run",
}
UNFINISHED = (
    "this is the recording of a process that was killed or is still running; its sizes count "
    "all that was allocated, touched or not"
)


class Header(NamedTuple):
    version: int
    flags: int
    pid: int
    interval: int
    depth: int
    facts_size: int
    text_offset: int
    text_size: int
    frames_offset: int
    frame_count: int
    nodes_offset: int
    node_count: int
    blocks_offset: int
    block_count: int
    live: int
    peak: int
    peak_stamp: int
    start_rss: int
    rss: int
    file_rss: int
    peak_rss: int


def read_header(image: bytes) -> Header:
    if len(image) < _HEADER.size:
        raise InvalidProfile(_CUT_OFF)
    header = Header(*_HEADER.unpack_from(image))
    if header.version != VERSION:
        raise InvalidProfile(
            f"this recording has format version {header.version}; upgrade devheap to read it"
        )
    return header


class Recording:
    """The tables as they are. Node 0 is the root, and a parent comes before its children."""

    def __init__(self, image: bytes) -> None:
        self._image = memoryview(image)
        self.header = header = read_header(image)
        self.fields: dict[str, list[str]] = {}
        for field in _decode(self._part(_HEADER.size, header.facts_size)).split("\0")[:-1]:
            name, _, value = field.partition("=")
            self.fields.setdefault(name, []).append(value)
        self.frames = self._read_frames()
        self.nodes = list(self._table(_NODE, header.nodes_offset, header.node_count))
        self.parents = [node[0] for node in self.nodes]
        self.node_frames = [node[1] for node in self.nodes]
        if any(parent >= node for node, parent in enumerate(self.parents[1:], 1)):
            raise InvalidProfile("this recording's call tree is damaged")

    def blocks(self) -> Iterator[tuple[int, int, int, int, float]]:
        """Each live sample's address, size, ordinal, node, and weight beyond its size."""
        return self._table(_BLOCK, self.header.blocks_offset, self.header.block_count)

    def _part(self, offset: int, size: int) -> memoryview:
        if offset + size > len(self._image):
            raise InvalidProfile(_CUT_OFF)
        return self._image[offset : offset + size]

    def _table(self, entry: struct.Struct, offset: int, count: int) -> Iterator[Any]:
        return entry.iter_unpack(self._part(offset, count * entry.size) if count else b"")

    def _read_frames(self) -> list[CallFrame]:
        header = self.header
        text = self._part(header.text_offset, header.text_size)

        def string(at: int) -> str:
            return _decode(text[at + 2 : at + 2 + text[at] + 256 * text[at + 1]])

        roots = sorted(self.fields.get("import_paths", ()), key=len, reverse=True)
        files: dict[int, tuple[str, str]] = {}
        frames = []
        for name, file, line, kind, _ in self._table(
            _FRAME, header.frames_offset, header.frame_count
        ):
            if _CODE_TYPES[kind] is CodeType.SYNTHETIC:
                frames.append(synthetic(string(name)))
                continue
            if file not in files:
                url = string(file)
                is_script = [url] == self.fields.get("script")
                files[file] = url, "__main__" if is_script else _module_name(url, roots)
            url, module = files[file]
            # One column for the whole line, so that DevTools shows it as one row.
            frames.append(CallFrame(string(name), url, max(line, 1), 1, module, _CODE_TYPES[kind]))
        return frames


def _decode(text: memoryview) -> str:
    return str(text, "utf-8", "surrogatepass")


def _module_name(file: str, roots: list[str]) -> str:
    if file.startswith("<"):
        return file.removeprefix("<frozen ")[:-1] if file.startswith("<frozen ") else ""
    inside = (file[len(root) :] for root in roots if file.startswith(os.path.join(root, "")))
    path = os.path.splitext(next(inside, os.path.basename(file)))[0]
    return path.removesuffix("/__init__").strip("/").replace("/", ".")


def read_recording(image: bytes) -> Profile:
    recording = Recording(image)
    header = recording.header
    builder = ProfileBuilder(HEAP_VIEWS, counted=True)
    frame_ids = [builder.frame(frame) for frame in recording.frames]
    node_frames = [frame_ids[frame] for frame in recording.node_frames]
    stack_ids: dict[int, int] = {}
    untouched: dict[CallFrame, int] = {}
    for number, node in enumerate(recording.nodes):
        live, live_count, allocated, count, peak, peak_count, stamp, unused = node[2:]
        if not (allocated or live):
            continue
        if stamp != header.peak_stamp:
            peak, peak_count = live, live_count
        counts = (round(each / _COUNT_UNIT) for each in (peak_count, live_count, count))
        stack = stack_of(number, recording.parents, node_frames)
        stack_ids[number] = builder.add(stack, peak, live, allocated, *counts)
        if unused and peak:
            line = _own_line(recording, number)
            untouched[line] = untouched.get(line, 0) + peak * unused // max(allocated, unused)

    profile = builder.build(notes=(note for flag, note in _NOTES.items() if header.flags & flag))
    profile.facts = facts_of(recording)
    if header.flags & Flag.SEALED:
        blocks = sorted(recording.blocks(), key=itemgetter(2))
        profile.views["live"].blocks = Blocks(
            stacks=[stack_ids[block[3]] for block in blocks],
            sizes=[block[1] for block in blocks],
            weights=[block[1] + int(block[4]) for block in blocks],
            ordinals=[block[2] for block in blocks],
        )
        residency = Residency(header.start_rss, header.rss, header.file_rss, header.peak_rss)
        sees_native = bool(header.flags & Flag.NATIVE)
        profile.notes += explain_residency(
            header.live, header.peak, residency, untouched, sees_native
        )
    else:
        profile.notes.append(UNFINISHED)
    return profile


def _own_line(recording: Recording, node: int) -> CallFrame:
    """The innermost frame outside the libraries, or else the innermost."""
    libraries = ("<frozen ", *recording.fields.get("library_paths", ()))
    stack = stack_of(node, recording.parents, recording.node_frames)
    frames = [recording.frames[frame] for frame in reversed(stack)]
    return next((f for f in frames if f.url and not f.url.startswith(libraries)), frames[0])


def facts_of(recording: Recording) -> dict[str, Any]:
    header, fields = recording.header, recording.fields
    return {
        "interval": header.interval,
        "depth": header.depth,
        "native": bool(header.flags & Flag.NATIVE),
        "pid": header.pid,
        "rss": header.rss or None,
        "peak_rss": header.peak_rss or None,
        **{name: "".join(fields.get(name, ())) for name in ("cwd", "python")},
        **{name: fields.get(name, []) for name in ("command", "library_paths")},
    }
