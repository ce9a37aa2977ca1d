"""Every recorder and reader makes a Profile, and every writer takes one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from devheap.errors import Error, UsageError
from devheap.model.cpu_profile import CpuProfile
from devheap.model.frames import CallFrame, Mapping
from devheap.model.history import Curve, History, RecordedSpikes
from devheap.model.run import RunInfo

Unit = Literal["bytes", "microseconds"]
Stack = tuple[int, ...]
"""Indexes into `Profile.frames`, outermost first; never empty."""

MAX_DEPTH = 3000
"""The most frames in a stack, a `(truncated)` mark included."""

HEAP_VIEWS = ("peak", "live", "allocated")
UNLABELLED = ""
"""The key of a file's only set of numbers, when it does not say which view they are."""

FEWEST_DUMPS = 4
"""It takes this many dumps of one process to make a history."""

MEMORY_KIND = "devheap.memory"
"""The label that says what an entry counts: `python` or `native` blocks, or resident `pages`."""


class Label(NamedTuple):
    """As in pprof, a value is text, or a number with an optional unit."""

    key: str
    value: str | int
    unit: str = ""


Labels = tuple[Label, ...]
"""Sorted by key."""


def make_labels(values: dict[str, str]) -> Labels:
    return tuple(Label(key, values[key]) for key in sorted(values))


def label_value(labels: Labels, key: str) -> str | None:
    return ", ".join(str(label.value) for label in labels if label.key == key) or None


class Period(NamedTuple):
    """What lies between two samples, such as 32768 `bytes` of `space`."""

    kind: str
    unit: str
    amount: int


class Column(NamedTuple):
    name: str
    unit: str
    values: list[int]
    """Parallel to `Profile.stacks`."""


class PprofSource(NamedTuple):
    """What a pprof file held beyond our views, so that writing it as pprof loses nothing."""

    columns: list[Column]
    default: str
    mappings: dict[Mapping, tuple[bool, ...]]
    """Whether each has functions, file names, line numbers and inlined frames."""
    comments: list[str]
    doc_url: str = ""


class Blocks(NamedTuple):
    """Sampled blocks, as columns of equal length, in order of allocation."""

    stacks: Sequence[int]
    sizes: Sequence[int]
    weights: Sequence[int]
    """The bytes that each stands for. They add up to the view's values."""
    ordinals: Sequence[int]


@dataclass
class View:
    """One set of numbers. `values`, `counts` and `variances` run parallel to `Profile.stacks`."""

    values: list[int]
    counts: list[int] | None = None
    blocks: Blocks | None = None
    variances: list[float] | None = None
    """Of each value, from sampling: None if unknown, and zeros if the source is exact."""


@dataclass
class Profile:
    unit: Unit
    frames: list[CallFrame]
    stacks: list[Stack]
    """The entries. One stack comes several times if its labels differ."""
    views: dict[str, View]
    default_view: str | None = None
    run: RunInfo = field(default_factory=RunInfo)
    notes: list[str] = field(default_factory=list)
    """What whoever reads this profile should be told, a line each; see `Note`."""
    cpu_profile: CpuProfile | None = None
    """The same time with its samples in order, where the file kept them."""
    labels: list[Labels] | None = None
    """Parallel to `stacks`, or None if no entry has any."""
    history: History | None = None
    start_ns: int | None = None
    """When recording began, since 1970."""
    duration_ns: int | None = None
    period: Period | None = None
    pprof: PprofSource | None = None
    curve: Curve | None = None
    spikes: RecordedSpikes | None = None
    """None if the source keeps none."""

    @property
    def end_ns(self) -> int | None:
        return self.start_ns and self.start_ns + (self.duration_ns or 0)

    @property
    def live(self) -> View | None:
        """The live memory, if the profile has it or does not name its only view."""
        view = self.views.get("live") or self.views.get(UNLABELLED)
        return view if self.unit == "bytes" else None

    @property
    def allocated(self) -> int:
        """All the bytes that were allocated, or 0 if that is unknown."""
        return sum(view.values) if (view := self.views.get("allocated")) else 0

    def view(self, wanted: str | None = None) -> View:
        return self.views[self.choose_view(wanted)]

    def labels_of(self, index: int) -> Labels:
        return self.labels[index] if self.labels else ()

    def choose_view(self, wanted: str | None = None) -> str:
        """The key in `views` to use when the user asks for `wanted`."""
        if wanted is not None and wanted not in HEAP_VIEWS:
            raise UsageError(f"there is no view {wanted!r}; choose {', '.join(HEAP_VIEWS)}")
        if UNLABELLED in self.views:
            return UNLABELLED
        for name in [wanted] if wanted else [self.default_view, *HEAP_VIEWS]:
            if name in self.views:
                return name
        raise Error(f"this profile has no {wanted} view; it has {', '.join(self.views)}")
