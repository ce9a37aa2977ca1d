"""Which row of a table each of a profile's entries belongs to."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from devheap.model.frames import CallFrame
from devheap.model.ownership import Ownership
from devheap.model.profile import Profile, label_value

GROUPINGS = ("line", "function", "file", "own", "package")
BY_LABEL = "label:"
"""With a label's key after it, this is a grouping too."""


class RowKey(NamedTuple):
    """Empty where the grouping merges it away."""

    function: str = ""
    file: str = ""
    line: int = 0
    key: str = ""
    """The package, or the label's value."""


def _line(frame: CallFrame) -> RowKey:
    return RowKey(frame.function_name, frame.url, frame.line or 0)


def _function(frame: CallFrame) -> RowKey:
    # Only its line tells one unnamed function from another.
    return RowKey(frame.function_name, frame.url) if frame.function_name else _line(frame)


class Grouping:
    """Rows are numbered by their place in `keys`."""

    def __init__(self, profile: Profile, by: str) -> None:
        self._numbers: dict[RowKey, int] = {}
        self.of_frame: list[int | None] = [None] * len(profile.frames)
        """The row whose total a frame adds to."""
        self.of_entry: list[int]
        if by.startswith(BY_LABEL):
            key = by.removeprefix(BY_LABEL)
            row = cache(lambda labels: self._number(RowKey(key=label_value(labels, key) or "")))
            self.of_entry = [row(profile.labels_of(index)) for index in range(len(profile.stacks))]
        elif by == "own":
            self.of_frame = [self._number(_line(frame)) for frame in profile.frames]
            is_own = list(map(Ownership(profile).is_own, profile.frames))
            self.of_entry = self._innermost(profile, is_own)
        elif by == "package":
            packages = list(map(Ownership(profile).package, profile.frames))
            self.of_frame = [self._number(RowKey(key=name or "")) for name in packages]
            self.of_entry = self._innermost(profile, packages)
            # Frozen and generated code counts for the package that ran it.
            self.of_frame = [
                row if name else None for row, name in zip(self.of_frame, packages, strict=True)
            ]
        else:
            key_of = _FRAME_KEYS[by]
            rows = [self._number(key_of(frame)) for frame in profile.frames]
            self.of_frame, self.of_entry = list(rows), [rows[s[-1]] for s in profile.stacks]
        self.keys = list(self._numbers)

    def _number(self, key: RowKey) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _innermost(self, profile: Profile, qualifies: Sequence[object]) -> list[int]:
        """Each entry's row by its innermost frame that qualifies, or else by its innermost."""
        frames = (next(filter(qualifies.__getitem__, reversed(s)), s[-1]) for s in profile.stacks)
        return [self.of_frame[frame] or 0 for frame in frames]


_FRAME_KEYS: dict[str, Callable[[CallFrame], RowKey]] = {
    "line": _line,
    "function": _function,
    "file": lambda frame: RowKey(file=frame.url),
}
