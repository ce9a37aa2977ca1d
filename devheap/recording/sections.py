"""Finds the sections of a recording of any format version."""

import struct
from collections.abc import Iterator
from typing import Any

from devheap.errors import InvalidProfile
from devheap.recording import version_1, version_2
from devheap.recording.tables import (
    LARGEST,
    MAGIC,
    STATE_LAYOUT,
    VERSION,
    Kind,
    Section,
    State,
    damaged,
    part_of,
)

_START = struct.Struct("<128x2Q")
_LISTING = struct.Struct("<IIQQ")
_STATE = struct.Struct(f"<{STATE_LAYOUT}")
_MOST_SECTIONS = 1024
START_SIZE = 4096


class Sections:
    """A section that is missing has no entries, and one that we do not know is never asked for."""

    def __init__(self, image: bytes) -> None:
        whole = memoryview(image)
        self.version, _ = _START.unpack(part_of(whole, 0, _START.size))
        self._sections: dict[int, Section] = {}
        if self.version == 1:
            self._sections = version_1.upgrade(whole)
            return
        for kind, (size, offset, entries) in listings(image).items():
            self._sections[kind] = Section(size, part_of(whole, offset, size * entries))
        if self.version == 2:
            self._sections = version_2.upgrade(self._sections)

    def raw(self, kind: Kind) -> memoryview:
        return self._sections[kind].data if kind in self._sections else memoryview(b"")

    def entries(self, kind: Kind, layout: str) -> Iterator[Any]:
        """The fields in `layout` of each entry. Any that a later version added are skipped."""
        if not self.raw(kind):
            return iter(())
        size, data = self._sections[kind]
        unknown = size - struct.calcsize(f"<{layout}")
        if unknown < 0:
            raise damaged(f"section of {kind.name.lower()}")
        return struct.iter_unpack(f"<{layout}{unknown}x", data)

    def only_entry(self, kind: Kind, layout: str) -> Any:
        for entry in self.entries(kind, layout):
            return entry
        raise damaged(f"section of {kind.name.lower()}")

    def state(self) -> State:
        state = State(*self.only_entry(Kind.STATE, STATE_LAYOUT))
        if max(state) > LARGEST:
            raise damaged("state")
        return state


def listings(start: bytes) -> dict[int, tuple[int, int, int]]:
    """By kind: the entry size, offset and count of each section, from the start of a recording."""
    version, count = _START.unpack(part_of(memoryview(start), 0, _START.size))
    if not 2 <= version <= VERSION:
        raise InvalidProfile(
            f"this recording has format version {version}; upgrade devheap to read it"
        )
    if count > _MOST_SECTIONS:
        raise damaged("list of sections")
    table = part_of(memoryview(start), _START.size, count * _LISTING.size)
    return {
        kind: (size, offset, entries) for kind, size, offset, entries in _LISTING.iter_unpack(table)
    }


def state_in(start: bytes) -> State:
    """From the first `START_SIZE` bytes of a recording."""
    _, offset, _ = listings(start).get(Kind.STATE, (0, len(start), 0))
    return State(*_STATE.unpack(part_of(memoryview(start), offset, _STATE.size)))


def peek_at_state(path: str) -> State | None:
    """None if the file is not a recording."""
    with open(path, "rb", buffering=0) as file:
        start = file.read(START_SIZE)
    return state_in(start) if start.startswith(MAGIC) else None
