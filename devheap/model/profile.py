"""The centre of devheap: every recorder and reader makes a Profile, and every writer takes one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from devheap.errors import Error, UsageError
from devheap.model.frames import CallFrame

if TYPE_CHECKING:
    from devheap.model.cpu_profile import CpuProfile

Unit = Literal["bytes", "microseconds"]
Stack = tuple[int, ...]
"""Indexes into `Profile.frames`, outermost first; never empty."""

MAX_DEPTH = 3000
"""The most frames in a stack, a `(truncated)` mark included."""

HEAP_VIEWS = ("peak", "live", "allocated")
UNLABELLED = ""
"""The key of a file's only set of numbers, when it does not say which view they are."""


class Blocks(NamedTuple):
    """Sampled blocks, as columns of equal length, in order of allocation."""

    stacks: Sequence[int]
    sizes: Sequence[int]
    weights: Sequence[int]
    """The bytes that each stands for. They add up to the view's values."""
    ordinals: Sequence[int]


@dataclass
class View:
    """One set of numbers. `values` and `counts` run parallel to `Profile.stacks`."""

    values: list[int]
    counts: list[int] | None = None
    blocks: Blocks | None = None


@dataclass
class Profile:
    unit: Unit
    frames: list[CallFrame]
    stacks: list[Stack]
    views: dict[str, View]
    default_view: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    """About the run, as JSON values: interval, command, pid, peak_rss and the like."""
    notes: list[str] = field(default_factory=list)
    """What whoever reads this profile should be told, a line each."""
    timeline: "CpuProfile | None" = None
    """The same time with its samples in order, where the file kept them."""

    def choose_view(self, wanted: str | None = None) -> str:
        """The key in `views` that answers to `wanted`."""
        if wanted is not None and wanted not in HEAP_VIEWS:
            raise UsageError(f"there is no view {wanted!r}; choose {', '.join(HEAP_VIEWS)}")
        if UNLABELLED in self.views:
            return UNLABELLED
        for name in [wanted] if wanted else [self.default_view, *HEAP_VIEWS]:
            if name in self.views:
                return name
        raise Error(f"this profile has no {wanted} view; it has {', '.join(self.views)}")
