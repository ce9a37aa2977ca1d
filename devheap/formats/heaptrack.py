"""heaptrack's event log: a record on each line, with every number in hexadecimal.

    s LENGTH TEXT                           a string      these three count from 1; 0 is none
    i IP MODULE [FUNCTION [FILE LINE]]...   an address, innermost inlined function first
    t ADDRESS PARENT                        a stack
    a SIZE STACK                            a kind of allocation, counting from 0
    + KIND, - KIND                          one is allocated, or freed

Nearly all lines are the last two. They are looked up, summed and counted a batch at a time by
built-ins, so no Python code runs for an event and none is kept.
"""

import re
from collections import Counter
from itertools import accumulate, compress, count
from operator import not_

from devheap.errors import InvalidProfile
from devheap.formats.source import MAX_LOG_SIZE, STOPS_EARLY, CutOff, Source
from devheap.formats.support.symbols import address_frame, native_frame
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame
from devheap.model.profile import HEAP_VIEWS, MAX_DEPTH, Profile

_VERSION = re.compile(r"v [0-9a-f]{4,8}( [0-9a-f]{1,2})?$")
_NEWEST_VERSION = 3


def detect(source: Source) -> bool:
    # A folded stack can look like the version line, but is not followed by such a record.
    lines = source.head_lines[:6]
    return any(map(_VERSION.match, lines)) and (
        len(lines) == 1 or any(line[:2] in ("X ", "x ", "I ", "s ", "A") for line in lines)
    )


def read(source: Source) -> Profile:
    log = _Log()
    try:
        for batch in source.line_batches(MAX_LOG_SIZE):
            # Half of `+ 1f` would pass for another event.
            if not source.ends_mid_line or batch[0].startswith(b"#"):
                log.replay(batch, source)
    except CutOff:
        log.has_ended = False
    source.line_number = 0
    if not log.version:
        raise InvalidProfile("heaptrack's first line, such as `v 10400 3`, is missing")
    profile = log.profile()
    if not log.has_ended:
        profile.notes.append(STOPS_EARLY)
    return profile


class _Log:
    def __init__(self) -> None:
        self.version = 0
        self.has_ended = False
        self._in_command = False
        self._strings = [""]
        self._addresses: list[list[CallFrame]] = [[]]
        self._traces = [(0, 0)]
        self._kinds: list[tuple[int, int]] = []
        # Kind k is allocated by event 2k + 1 and freed by event 2k + 2. Event 0 is any other line.
        self._events: dict[bytes, int] = {}
        self._changes = [0]
        self._total = self._peak = 0
        self._before_peak: Counter[int] = Counter()
        self._after_peak: Counter[int] = Counter()

    def replay(self, lines: list[bytes], source: Source) -> None:
        first = source.line_number + 1
        events = list(map(self._events.get, lines, [0] * len(lines)))
        last_stamp = -1
        for index in compress(count(), map(not_, events)):
            source.line_number = first + index
            events[index] = self._record(lines[index].strip())
            if lines[index].startswith(b"c "):
                last_stamp = index
        source.line_number = first + len(lines) - 1
        # heaptrack stamps the time as the program exits.
        self.has_ended = (self.has_ended or last_stamp >= 0) and not any(events[last_stamp + 1 :])

        totals = list(accumulate(map(self._changes.__getitem__, events), initial=self._total))
        self._total = totals[-1]
        if (highest := max(totals)) > self._peak:
            self._peak, moment = highest, totals.index(highest)
            self._before_peak.update(self._after_peak)
            self._before_peak.update(events[:moment])
            self._after_peak = Counter(events[moment:])
        else:
            self._after_peak.update(events)

    def _record(self, line: bytes) -> int:
        """Take in one line, and give its event."""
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
        elif mode in (b"+", b"-", b"a", b"t", b"i"):
            try:
                return self._numbers(mode, [_unsigned(word) for word in rest.split()])
            except (ValueError, IndexError):
                raise InvalidProfile(
                    f"this `{mode.decode()}` record is damaged, or names what no line defined"
                ) from None
        elif mode == b"X":
            self._in_command = self.version >= 2 and not self._kinds
        elif mode == b"m":
            raise InvalidProfile(
                "this recording is raw; pass it through heaptrack_interpret where it was made"
            )
        return 0

    def _set_version(self, release: int = 0, version: int | None = None) -> None:
        self.version = version or (1 if release == 0x010200 else 0)
        if not 1 <= self.version <= _NEWEST_VERSION:
            raise InvalidProfile(
                f"this is version {self.version} of heaptrack's format; "
                f"we read 1 to {_NEWEST_VERSION}"
            )

    def _numbers(self, mode: bytes, numbers: list[int]) -> int:
        if mode == b"i":
            self._addresses.append(self._frames(numbers[0], numbers[1], numbers[2:]))
        elif mode == b"t":
            address, parent = numbers
            if address >= len(self._addresses) or parent >= len(self._traces):
                raise IndexError
            self._traces.append((address, parent))
        elif mode == b"a":
            size, trace = numbers
            if trace >= len(self._traces):
                raise IndexError
            self._events[b"+ %x" % len(self._kinds)] = len(self._changes)
            self._events[b"- %x" % len(self._kinds)] = len(self._changes) + 1
            self._changes += size, -size
            self._kinds.append((size, trace))
        else:
            (kind,) = numbers
            if kind >= len(self._kinds):
                raise IndexError
            return 2 * kind + (1 if mode == b"+" else 2)
        return 0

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
        by_trace: dict[int, list[int]] = {}
        before, after = self._before_peak, self._after_peak
        for kind, (size, trace) in enumerate(self._kinds):
            taken, freed = 2 * kind + 1, 2 * kind + 2
            at_peak = before[taken] - before[freed]
            counts = at_peak, at_peak + after[taken] - after[freed], before[taken] + after[taken]
            if min(counts) < 0:
                raise InvalidProfile(f"allocation {kind:x} is freed more often than it is made")
            sums = by_trace.setdefault(trace, [0] * 6)
            for view, blocks in enumerate(counts):
                sums[view] += blocks * size
                sums[view + 3] += blocks

        indexes = [list(map(builder.frame, frames)) for frames in self._addresses]
        # As in heaptrack's own reports, memory is charged to the caller of `new`.
        operators = {
            builder.frame(frame)
            for frames in self._addresses
            for frame in frames
            if frame.function_name.startswith(("operator new(", "operator new[]("))
        }
        for trace, sums in by_trace.items():
            stack: list[int] = []
            while trace and len(stack) <= MAX_DEPTH + 1:
                address, trace = self._traces[trace]
                stack += indexes[address] or [builder.frame(address_frame(0))]
            start = next((i for i, frame in enumerate(stack) if frame not in operators), 0)
            builder.add(reversed(stack[start:]), *sums)
        return builder.build()


def _unsigned(word: bytes) -> int:
    if (number := int(word, 16)) < 0:
        raise ValueError
    return number
