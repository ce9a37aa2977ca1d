"""Which row of a table each of a profile's entries belongs to."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from devheap import columns
from devheap.errors import UsageError
from devheap.model.frames import CallFrame
from devheap.model.ownership import ownership_of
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


def label_key_of(by: str) -> str | None:
    """Checks the name of a grouping, and returns its KEY if it is `label:KEY`."""
    if by in GROUPINGS:
        return None
    if not by.startswith(BY_LABEL) or by == BY_LABEL:
        raise UsageError(f"--by: {by!r} is not {', '.join(GROUPINGS)} or label:KEY")
    return by.removeprefix(BY_LABEL)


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
        if key := label_key_of(by):
            row = cache(lambda labels: self._number(RowKey(key=label_value(labels, key) or "")))
            self.of_entry = [row(profile.labels_of(index)) for index in range(len(profile.stacks))]
        elif by == "own":
            chosen = _innermost(profile, ownership_of(profile.run).own_frames(profile.frames))
            own = {frame: self._number(_line(profile.frames[frame])) for frame in set(chosen)}
            self.of_entry = list(map(own.__getitem__, chosen))
            lines = {key[:3]: row for key, row in self._numbers.items()}
            self.of_frame = [lines.get((f[0], f[1], f[2] or 0)) for f in profile.frames]
        elif by == "package":
            packages = list(map(ownership_of(profile.run).package, profile.frames))
            rows = [self._number(RowKey(key=name or "")) for name in packages]
            self.of_entry = [rows[frame] for frame in _innermost(profile, packages)]
            # Frozen and generated code counts for the package that ran it.
            self.of_frame = [
                row if name else None for row, name in zip(rows, packages, strict=True)
            ]
        else:
            key_of = _FRAME_KEYS[by]
            rows = [self._number(key_of(frame)) for frame in profile.frames]
            self.of_frame, self.of_entry = list(rows), [rows[s[-1]] for s in profile.stacks]
        self.keys = list(self._numbers)

    def _number(self, key: RowKey) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


def _innermost(profile: Profile, qualifies: Sequence[object]) -> list[int]:
    """Each entry's innermost frame that qualifies, or else its innermost."""
    return columns.last_marked(profile.stacks, bytes(map(bool, qualifies)))


_FRAME_KEYS: dict[str, Callable[[CallFrame], RowKey]] = {
    "line": _line,
    "function": _function,
    "file": lambda frame: RowKey(file=frame.url),
}
