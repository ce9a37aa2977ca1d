"""Finds the sections of a recording of any format version."""

import struct
from collections.abc import Iterator
from typing import Any

from devheap.errors import InvalidProfile
from devheap.recording.tables import STATE_LAYOUT, VERSION, Kind, Section, State, damaged, part_of
from devheap.recording.version_1 import upgrade

_START = struct.Struct("<128x2Q")
_LISTING = struct.Struct("<IIQQ")
_MOST_SECTIONS = 1024


class Sections:
    """A section that is missing has no entries, and one that we do not know is never asked for."""

    def __init__(self, image: bytes) -> None:
        whole = memoryview(image)
        self.version, count = _START.unpack(part_of(whole, 0, _START.size))
        self._sections: dict[int, Section] = {}
        if self.version == 1:
            self._sections = upgrade(whole)
            return
        if self.version != VERSION:
            raise InvalidProfile(
                f"this recording has format version {self.version}; upgrade devheap to read it"
            )
        if count > _MOST_SECTIONS:
            raise damaged("list of sections")
        listings = part_of(whole, _START.size, count * _LISTING.size)
        for kind, size, offset, entries in _LISTING.iter_unpack(listings):
            self._sections[kind] = Section(size, part_of(whole, offset, size * entries))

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
        return State(*self.only_entry(Kind.STATE, STATE_LAYOUT))
