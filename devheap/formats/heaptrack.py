"""heaptrack's event log: a record on each line, with every number in hexadecimal.

    s LENGTH TEXT                           a string      these three count from 1; 0 is none
    i IP MODULE [FUNCTION [FILE LINE]]...   an address, innermost inlined function first
    t ADDRESS PARENT                        a stack
    a SIZE STACK                            a kind of allocation, counting from 0
    + KIND, - KIND                          one is allocated, or freed

`_native/bindings/heaptrack.c` replays the last four, so no Python code runs for an event.
"""

import re
from collections.abc import Sequence
from operator import add
from struct import Struct

from devheap._native import core
from devheap.errors import InvalidProfile
from devheap.formats.source import MAX_LOG_SIZE, STOPS_EARLY, CutOff, Source
from devheap.formats.support.symbols import address_frame, native_frame
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame
from devheap.model.profile import HEAP_VIEWS, MAX_DEPTH, Profile

_VERSION = re.compile(r"v [0-9a-f]{4,8}( [0-9a-f]{1,2})?$")
_NEWEST_VERSION = 3
_LINE = re.compile(rb"(?s:(?=.))[^\r\n]*(?:\r\n?|\n)?")
# The structures of heaptrack.c.
_KIND, _TRACE, _TOTALS = Struct("2Q3qQ"), Struct("2Q"), Struct("4Q")


def detect(source: Source) -> bool:
    # A folded stack can look like the version line, but is not followed by such a record.
    lines = source.head_lines[:6]
    return any(map(_VERSION.match, lines)) and (
        len(lines) == 1 or any(line[:2] in ("X ", "x ", "I ", "s ", "A") for line in lines)
    )


def read(source: Source) -> Profile:
    log = _Log()
    is_cut_off = False
    try:
        for text in source.text_batches(MAX_LOG_SIZE):
            # Half of `+ 1f` would pass for another event.
            if not source.ends_mid_line:
                log.replay(text, source)
    except CutOff:
        is_cut_off = True
    source.line_number = 0
    if not log.version:
        raise InvalidProfile("heaptrack's first line, such as `v 10400 3`, is missing")
    profile = log.profile()
    if is_cut_off or not log.has_ended:
        profile.notes.append(STOPS_EARLY)
    return profile


class _Log:
    def __init__(self) -> None:
        self.version = 0
        self._in_command = False
        self._strings = [""]
        self._addresses: list[list[CallFrame]] = [[]]
        self._kinds, self._traces = bytearray(), bytearray(_TRACE.size)
        self._totals = bytearray(_TOTALS.size)
        self._totals_at_stamp: bytes | None = None

    @property
    def has_ended(self) -> bool:
        """heaptrack stamps the time as the program exits, so no event follows that."""
        return bytes(self._totals) == self._totals_at_stamp

    def replay(self, text: bytes, source: Source) -> None:
        tables, at = (self._kinds, self._traces, self._totals), 0
        while at < len(text):
            if self.version and not self._in_command:
                at, lines = core.replay_heaptrack(text, at, len(self._addresses), *tables)
                source.line_number += lines
            if line := _LINE.match(text, at):
                source.line_number, at = source.line_number + 1, line.end()
                self._record(line[0].strip())

    def _record(self, line: bytes) -> None:
        mode, _, rest = line.partition(b" ")
        if self._in_command:  # The command line is written as it is, newlines and all.
            self._in_command = mode != b"I"
        elif mode == b"v":
            self._set_version(*(int(word, 16) for word in rest.split()[:2]))
        elif not self.version:
            pass
        elif mode == b"s":
            text = rest.partition(b" ")[2] if self.version >= 3 else rest
            self._strings.append(text.decode(errors="backslashreplace"))
        elif mode == b"c":
            self._totals_at_stamp = bytes(self._totals)
        elif mode == b"i":
            try:
                ip, module, *triples = map(_unsigned, rest.split())
                self._addresses.append(self._frames(ip, module, triples))
            except (ValueError, IndexError):
                raise _damaged(mode) from None
        elif mode in (b"+", b"-", b"a", b"t"):  # The replay stopped at it.
            raise _damaged(mode)
        elif mode == b"X":
            self._in_command = self.version >= 2 and not self._kinds
        elif mode == b"m":
            raise InvalidProfile(
                "this recording is raw; pass it through heaptrack_interpret where it was made"
            )

    def _set_version(self, release: int = 0, version: int | None = None) -> None:
        self.version = version or (1 if release == 0x010200 else 0)
        if not 1 <= self.version <= _NEWEST_VERSION:
            raise InvalidProfile(
                f"this is version {self.version} of heaptrack's format; "
                f"we read 1 to {_NEWEST_VERSION}"
            )

    def _frames(self, ip: int, module: int, triples: list[int]) -> list[CallFrame]:
        text, frames = self._strings, []
        for at in range(0, len(triples), 3):
            name, file, line = [*triples[at : at + 3], 0, 0][:3]
            # The log does not say where a module was loaded, so the offset is the whole address.
            function = text[name] or address_frame(ip, text[module]).function_name
            is_inlined = at + 3 < len(triples)
            frames.append(native_frame(function, text[file or module], line, inlined=is_inlined))
        return frames or [address_frame(ip, text[module])]

    def profile(self) -> Profile:
        builder = ProfileBuilder(HEAP_VIEWS, counted=True)
        indexes = [list(map(builder.frame, frames)) for frames in self._addresses]
        # As in heaptrack's own reports, memory is charged to the caller of `new`.
        operators = {
            builder.frame(frame)
            for frames in self._addresses
            for frame in frames
            if frame.function_name.startswith(("operator new(", "operator new[]("))
        }
        paths = [tuple(each) or (builder.frame(address_frame(0)),) for each in indexes]
        for trace, sums in self._sums_by_trace().items():
            stack = core.heaptrack_stack(trace, self._traces, paths, MAX_DEPTH + 1)
            while len(stack) > 1 and stack[-1] in operators:
                stack = stack[:-1]
            builder.add(stack, *sums)
        return builder.build()

    def _sums_by_trace(self) -> dict[int, Sequence[int]]:
        """Each view's bytes, and then each view's blocks."""
        sums: dict[int, Sequence[int]] = {}
        _, _, latest, _ = _TOTALS.unpack(self._totals)
        kinds = enumerate(_KIND.iter_unpack(self._kinds))
        for kind, (size, trace, live, allocated, at_peak, stamp) in kinds:
            peak = at_peak if stamp == latest else live
            if peak < 0 or live < 0:
                raise InvalidProfile(f"allocation {kind:x} is freed more often than it is made")
            numbers = peak * size, live * size, allocated * size, peak, live, allocated
            known = sums.get(trace)
            sums[trace] = tuple(map(add, known, numbers)) if known else numbers
        return sums


def _damaged(mode: bytes) -> InvalidProfile:
    return InvalidProfile(
        f"this `{mode.decode()}` record is damaged, or names what no line defined"
    )


def _unsigned(word: bytes) -> int:
    if (number := int(word, 16)) < 0:
        raise ValueError
    return number
