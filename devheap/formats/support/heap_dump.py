"""The text dumps of Go, gperftools and jemalloc: sampled records, addresses and a memory map."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from devheap.errors import InvalidProfile
from devheap.formats.support.symbols import address_frame, native_frame, without_address
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame
from devheap.model.profile import Profile
from devheap.model.run import RunInfo
from devheap.model.variances import derive_variances

PAIRS = r"(-?\d+):\s*(\d+)\s*\[\s*(-?\d+):\s*(\d+)\s*\]"
"""Live blocks and bytes, then allocated blocks and bytes."""
MAP_HEADINGS = ("MAPPED_LIBRARIES:", "--- Memory map")

_MAPPING = re.compile(
    r"(?:0x)?([0-9a-f]+)-(?:0x)?([0-9a-f]+):?\s+(?:[-rwxps]{4}\s+([0-9a-f]+)\s+\S+\s+\d+\s*)?(.*)"
)
_ALLOCATOR_LIBRARY = re.compile(r"/lib(jemalloc|tcmalloc)[^/]*$")
_ALLOCATOR_FUNCTION = re.compile(
    r"(_rjem_|je_|tc_|tcmalloc::|prof_|imalloc|operator new)"
    r"|(mallocx?|calloc|realloc|rallocx|posix_memalign|aligned_alloc|memalign|valloc)$"
)


@dataclass(slots=True)
class Record:
    numbers: Sequence[int]
    """As in PAIRS."""
    addresses: list[int]
    """Leaf first."""
    frames: list[CallFrame] = field(default_factory=list)
    """Leaf first, where the dump names this record's frames."""


def unsample(count: int, size: int, rate: int) -> tuple[int, int]:
    """Undo Poisson sampling with a mean of `rate` bytes between samples."""
    if rate <= 1 or count <= 0 or not size:
        return count, size
    scale = 1 / (1 - math.exp(-size / count / rate))
    return int(count * scale), int(size * scale)


def parse_addresses(text: str) -> list[int]:
    try:
        return [int(word, 16) for word in text.split()]
    except ValueError:
        raise InvalidProfile("a stack should be hexadecimal addresses") from None


@dataclass
class HeapDump:
    rate: int = 0
    records: list[Record] = field(default_factory=list)
    symbols: dict[int, list[CallFrame]] = field(default_factory=dict)
    """An address's frames, leaf first."""
    mappings: list[tuple[int, int, int, str]] = field(default_factory=list)
    """Start, end, offset in the file, and path."""
    has_map: bool = False

    def find_header(self, lines: Iterator[str], header: re.Pattern[str]) -> re.Match[str]:
        """Skip to the header, keeping the table that `jeprof --raw` puts in front of it."""
        for line in lines:
            if found := header.match(line.strip()):
                return found
            address, _, names = line.strip().partition(" ")
            if address.startswith("0x") and names and not names.startswith("0x"):
                # Inlined functions are joined by `--`, outermost first.
                chain = re.split(r"(?<!operator)--", names)
                frames = [
                    native_frame(without_address(name), inlined=index > 0)
                    for index, name in enumerate(chain)
                ]
                self.symbols[int(address, 16)] = frames[::-1]
        if self.symbols:
            raise InvalidProfile(
                "no heap profile follows this table of names; append the dump itself to the file"
            )
        raise InvalidProfile("the heap profile's header is missing")

    def read_map(self, lines: Iterable[str]) -> None:
        self.has_map = True
        for line in lines:
            if found := _MAPPING.match(line.strip()):
                start, end, offset = (int(number or "0", 16) for number in found.groups()[:3])
                self.mappings.append((start, end, offset, found[4].removesuffix(" (deleted)")))
        self.mappings.sort()

    def _resolve(self, address: int, is_leaf: bool) -> list[CallFrame]:
        index = bisect_right(self.mappings, (address, math.inf)) - 1
        offset, module = address, ""
        if index >= 0 and address < self.mappings[index][1] and self.mappings[index][3]:
            start, _, file_offset, module = self.mappings[index]
            offset = address - start + file_offset
        # jeprof lists callers one byte back from the return address, inside the call.
        nearby = (address, address - 1) if is_leaf or not self.has_map else (address - 1, address)
        for candidate in nearby:
            if frames := self.symbols.get(candidate):
                return [frame._replace(url=frame.url or module) for frame in frames]
        return [address_frame(offset, module)]

    def profile(self, views: Sequence[str], notes: Iterable[str] = ()) -> Profile:
        """`views` names the first pair of each record, and the second if that means anything."""
        builder = ProfileBuilder(views, counted=True)
        resolve = cache(self._resolve)
        for record in self.records:
            frames = record.frames or [
                frame
                for index, address in enumerate(record.addresses)
                for frame in resolve(address, index == 0)
            ]
            start = next((i for i, frame in enumerate(frames) if not _is_allocator(frame)), 0)
            pairs = (record.numbers[:2], record.numbers[2:])[: len(views)]
            counts, sizes = zip(*(unsample(n, size, self.rate) for n, size in pairs), strict=True)
            builder.add(map(builder.frame, reversed(frames[start:])), *sizes, *counts)
        profile = builder.build(notes=notes)
        if self.rate > 1:
            profile.run = RunInfo(interval=self.rate)
        # gperftools counts each munmap as a free, even of a part. Its bytes are right even so.
        if any(min(record.numbers) < 0 for record in self.records):
            for view in profile.views.values():
                view.counts = None
        return derive_variances(profile, self.rate)


def _is_allocator(frame: CallFrame) -> bool:
    """The allocator's own frames would make every stack end in the same row."""
    return bool(
        _ALLOCATOR_LIBRARY.search(frame.url) or _ALLOCATOR_FUNCTION.match(frame.function_name)
    )
