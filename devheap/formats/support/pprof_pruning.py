"""A pprof file's `drop_frames` and `keep_frames`, by which it hides its allocator's own frames."""

import re
from collections.abc import Iterable, Sequence

from devheap.model.frames import CallFrame

_ARGUMENTS = re.compile(r"(?<!operator)\((?!anonymous namespace\)).*", re.DOTALL)
# pprof's engine takes linear time, and Python's can take for ever on a repeated group or on
# many repeats in a row.
_MAY_BE_SLOW = re.compile(r"(?<!\\)\)[*+{]|(?:[*+{][^|*+{]*){4}|(?:\?[^|?]*){12}")
_LONGEST_NAME = 500


class Pruner:
    def __init__(self, drop: str, keep: str) -> None:
        self.notes: list[str] = []
        self._dropped: set[int] = set()
        self._drop, self._keep = _compile(drop), _compile(keep)
        if drop and not (self._drop and self._keep):
            self._drop = None
            self.notes.append("we cannot apply its drop_frames pattern, so those frames are kept")

    def consider(self, frames: Sequence[CallFrame], indexes: Sequence[int]) -> None:
        if self._drop and self._keep:
            for frame, index in zip(frames, indexes, strict=True):
                name = _ARGUMENTS.sub("", frame.function_name.removeprefix("."))[:_LONGEST_NAME]
                if name and self._drop.fullmatch(name) and not self._keep.fullmatch(name):
                    self._dropped.add(index)

    def prune(self, stack: Iterable[int]) -> Iterable[int]:
        """As pprof does: cut at the first dropped frame that has a kept one above it."""
        if not self._dropped:
            return stack
        kept: list[int] = []
        has_own = False
        for frame in stack:
            if frame not in self._dropped:
                has_own = True
            elif has_own:
                break
            kept.append(frame)
        return kept


def _compile(pattern: str) -> re.Pattern[str] | None:
    if "[[:" in pattern or _MAY_BE_SLOW.search(pattern):  # Python lacks POSIX classes.
        return None
    try:
        return re.compile(pattern)
    except (re.error, RecursionError):
        return None
