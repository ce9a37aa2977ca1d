"""Collects stacks into a Profile, so that each reader deals only with its own format."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, count
from operator import ne
from typing import Any

from devheap import columns
from devheap.errors import InvalidProfile
from devheap.model.frames import TRUNCATED, CallFrame, synthetic
from devheap.model.notes import Note
from devheap.model.profile import MAX_DEPTH, UNLABELLED, Column, Labels, Profile, Stack, Unit, View

NO_STACK = synthetic("(no stack)")

MAX_STACK_ENTRIES = 200_000_000
"""Frames over all distinct stacks: a small tree can stand for a vast number of them."""


def check_stack_frames(frames: int) -> None:
    if frames > MAX_STACK_ENTRIES:
        raise InvalidProfile(f"its stacks hold over {MAX_STACK_ENTRIES:,} frames, our limit")


class ProfileBuilder:
    """Equal frames and equal stacks are stored once; stacks past MAX_DEPTH are cut and marked."""

    def __init__(
        self,
        views: Iterable[str] = (UNLABELLED,),
        unit: Unit = "bytes",
        counted: bool = False,
        with_variances: bool = False,
        other_columns: Sequence[Column] | None = None,
    ) -> None:
        self._unit = unit
        self._frames: dict[CallFrame, int] = {}
        self._stacks: list[Stack] = []
        self._labels: list[Labels] = []
        self._indexes: dict[Labels, dict[Stack, int]] = defaultdict(dict)
        self._views = {
            name: View([], [] if counted else None, None, [] if with_variances else None)
            for name in views
        }
        self._columns: list[list[Any]] = [
            column
            for name in ("values", "counts", "variances")
            for view in self._views.values()
            if (column := getattr(view, name)) is not None
        ]
        self._columns += [column.values for column in other_columns or ()]
        self._entries = 0
        self._was_cut = False

    def frame(self, frame: CallFrame) -> int:
        return self._frames.setdefault(frame, len(self._frames))

    def add(self, stack: Iterable[int], *numbers: float, labels: Labels = ()) -> int:
        """Add to the entry for a stack, given outermost first, and return the entry's index.

        `numbers` are each view's value, then each view's count, then each view's variance, then
        one for each of `other_columns`.
        """
        stack = tuple(stack) or (self.frame(NO_STACK),)
        if len(stack) > MAX_DEPTH:
            stack = (self.frame(TRUNCATED), *stack[1 - MAX_DEPTH :])
            self._was_cut = True
        known = len(self._stacks)
        index = self._indexes[labels].setdefault(stack, known)
        if index < known:
            for column, number in zip(self._columns, numbers, strict=True):
                column[index] += number
            return index
        self._entries += len(stack)
        check_stack_frames(self._entries)
        self._stacks.append(stack)
        self._labels.append(labels)
        for column, number in zip(self._columns, numbers, strict=True):
            column.append(number)
        return index

    def build(self, default_view: str | None = None, notes: Iterable[str] = ()) -> Profile:
        profile = Profile(self._unit, list(self._frames), self._stacks, self._views, default_view)
        profile.labels = self._labels if any(self._indexes) else None
        profile.notes += notes
        if self._was_cut:
            text = f"stacks deeper than {MAX_DEPTH:,} frames were cut; their sizes are kept"
            profile.notes.append(Note("cut", text))
        return profile


def stack_of(node: int, parents: list[int], frames: list[int]) -> Stack:
    """The frames down to `node` in a tree whose root, 0, has none. At most MAX_DEPTH + 1."""
    return columns.path_to(node, parents, frames, MAX_DEPTH + 1)


def shared_start(one: Stack, other: Stack) -> int:
    """How many outer frames two stacks have in common."""
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))
