"""Which row of a table each of a profile's entries belongs to."""

from collections.abc import Callable, Sequence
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
        self._profile, self._by = profile, by
        self._numbers: dict[RowKey, int] = {}
        self.keys: list[RowKey] = []
        ownership = ownership_of(profile.run)
        if key := label_key_of(by):
            given = profile.labels or [()] * len(profile.stacks)
            numbers = {s: self._number(RowKey(key=label_value(s, key) or "")) for s in set(given)}
            self.of_entry = list(map(numbers.__getitem__, given))
            return
        if by == "own":
            leaves = _innermost(profile, ownership.own_frames(profile.frames))
        elif by == "package":
            # Frozen and generated code counts for the package that ran it.
            leaves = _innermost(profile, list(map(ownership.package, profile.frames)))
        else:
            leaves = [stack[-1] for stack in profile.stacks]
        rows = {leaf: self._number(self._key_of(profile.frames[leaf])) for leaf in set(leaves)}
        self.of_entry = list(map(rows.__getitem__, leaves))

    def rows_of_frames(self) -> list[int | None]:
        """The row whose total each frame adds to. This adds the rows that only call others."""
        if label_key_of(self._by):
            return []
        keys = map(self._key_of, self._profile.frames)
        return [self._number(key) if key.key or self._by != "package" else None for key in keys]

    def _key_of(self, frame: CallFrame) -> RowKey:
        if self._by == "package":
            return RowKey(key=ownership_of(self._profile.run).package(frame) or "")
        return _FRAME_KEYS[self._by](frame)

    def _number(self, key: RowKey) -> int:
        if (number := self._numbers.setdefault(key, len(self.keys))) == len(self.keys):
            self.keys.append(key)
        return number


def _innermost(profile: Profile, qualifies: Sequence[object]) -> list[int]:
    """Each entry's innermost frame that qualifies, or else its innermost."""
    return columns.last_marked(profile.stacks, bytes(map(bool, qualifies)))


_FRAME_KEYS: dict[str, Callable[[CallFrame], RowKey]] = {
    "line": _line,
    "own": _line,
    "function": _function,
    "file": lambda frame: RowKey(file=frame.url),
}
