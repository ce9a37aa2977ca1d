"""A snapshot's strings, left as JSON text. `why` reads a few thousand out of millions."""

from array import array
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from devheap._native import core
from devheap.columns import Column
from devheap.formats.devtools.encoding import loads


class StringTable(Sequence[str]):
    def __init__(self, text: bytearray, starts: Column) -> None:
        self._starts = starts
        self._decoded = lru_cache(4096)(partial(_decode, text, starts))
        self.end = starts[-1]
        """Where the array's closing bracket is in the text."""

    @classmethod
    def at(cls, text: bytearray, start: int) -> "StringTable | None":
        """For the array whose items begin there. None unless all are plain ASCII strings."""
        starts = core.find_strings(text, start)
        return cls(text, array("I", starts)) if starts else None

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: Any) -> Any:
        return self._decoded(index)


def _decode(text: bytearray, starts: Column, index: int) -> Any:
    index = range(len(starts) - 1)[index]
    item = text[starts[index] : starts[index + 1]].rstrip(b", \t\r\n")
    return loads(bytes(item)) if b"\\" in item else item[1:-1].decode()
