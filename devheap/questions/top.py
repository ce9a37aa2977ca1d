"""`top`: the heaviest lines, functions, files, packages or labels."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, Self

from devheap.model.frames import CallFrame
from devheap.model.ownership import ownership_of
from devheap.model.profile import MEMORY_KIND, Labels, Profile, Unit, View, label_value
from devheap.model.run import RunInfo
from devheap.questions.answer import Answer, Place
from devheap.questions.grouping import Grouping

_SMALLEST_SHARE = 0.005


@dataclass
class Caller(Place):
    """For a row in a library: the nearest line of the user's own code behind most of it.

    If there is none and the row has no source file, it is the nearest line that has one.
    """

    share: float


@dataclass
class TopRow(Place):
    """`self` was allocated here; `total` includes what it called, with recursion counted once."""

    self: int
    total: int
    key: str | None
    """The package, or the label's value."""
    count: int | None
    """Of blocks."""
    error: int | None
    """One standard error of `self`."""
    memory: dict[str, int] | None
    """`self` by kind: python, native or pages."""
    caller: Caller | None

    @property
    def is_noise(self) -> bool:
        """Whether sampling alone could explain the row: it is within two errors of zero."""
        return bool(self.error and abs(self.self) <= 2 * self.error)


@dataclass
class Totals(Answer):
    """One view of a profile as a whole."""

    unit: Unit
    view: str | None
    total: int
    error: int | None
    _: KW_ONLY
    magnitude: int
    """What shares are shares of. In a difference, it counts both what grew and what shrank."""
    run: RunInfo = field(repr=False)
    ended_ns: int | None

    @property
    def is_noise(self) -> bool:
        return bool(self.error and abs(self.total) <= 2 * self.error)

    @classmethod
    def of(cls, profile: Profile, view: str | None, /, *others: Any, **details: Any) -> Self:
        numbers = profile.view(view)
        return cls(
            profile.unit,
            (profile.choose_view(view) or view) if profile.unit == "bytes" else None,
            sum(numbers.values),
            standard_error(numbers, range(len(profile.stacks)), None),
            *others,
            magnitude=sum(map(abs, numbers.values)),
            run=profile.run,
            ended_ns=profile.duration_ns and profile.end_ns,
            **details,
        )


@dataclass
class Top(Totals):
    """The heaviest rows of a profile, heaviest first."""

    rows: list[TopRow]
    _: KW_ONLY
    by: str

    @property
    def notable_rows(self) -> list[TopRow]:
        """For a summary: without those that are too small to matter."""
        least = self.total * _SMALLEST_SHARE
        return [row for at, row in enumerate(self.rows) if row.self > (least if at else 0)]


def find_top(profile: Profile, view: str | None = None, by: str = "line", limit: int = 0) -> Top:
    return Top.of(profile, view, heaviest_rows(profile, view, by, limit), by=by)


def heaviest_rows(
    profile: Profile, view: str | None = None, by: str = "line", limit: int | None = None
) -> list[TopRow]:
    """The first `limit` rows, or all, by the size of `self` whatever its sign."""
    numbers = profile.view(view)
    grouping = Grouping(profile, by)
    of_frame, keys = grouping.rows_of_frames(), grouping.keys
    own = [0] * len(keys)
    entries: list[list[int]] = [[] for _ in keys]
    for index, (row, value) in enumerate(zip(grouping.of_entry, numbers.values, strict=True)):
        own[row] += value
        entries[row].append(index)
    # Totals are the costly part, so find them only for rows that can make the table.
    floor = sorted(map(abs, own))[-limit] if limit and limit < len(own) else 0
    wanted = [abs(size) >= floor for size in own]
    rows_by_frame = {at: row for at, row in enumerate(of_frame) if row is not None and wanted[row]}
    totals = _totals(profile, numbers, grouping.of_entry, rows_by_frame, wanted)

    # Under `own`, a library's frames get a row only for stacks with no own frame.
    shown = [row for row, total in totals.items() if own[row] or (total and by != "own")]
    shown.sort(key=lambda row: (-abs(own[row]), -abs(totals[row]), keys[row]))
    callers = _Callers(profile, numbers)
    rows = []
    for row in shown[: limit or None]:
        function, file, line, key = keys[row]
        memory = memory_kinds(profile, numbers, entries[row])
        rows.append(
            TopRow(
                *(function or None, file or None, line or None, own[row], totals[row], key or None),
                _blocks(numbers, entries[row], memory),
                standard_error(numbers, entries[row], memory),
                memory,
                callers.heaviest(entries[row] if by in ("line", "function", "file") else ()),
            )
        )
    return rows


def _totals(
    profile: Profile, view: View, leaves: list[int], rows: dict[int, int], wanted: list[bool]
) -> Counter[int]:
    frames = set(rows)
    totals: Counter[int] = Counter()
    for stack, leaf, value in zip(profile.stacks, leaves, view.values, strict=True):
        if value:
            passed = {rows[frame] for frame in frames.intersection(stack)}
            for row in passed | {leaf} if wanted[leaf] else passed:
                totals[row] += value
    return totals


@lru_cache(maxsize=1024)
def _memory_kind(labels: Labels) -> str | None:
    return label_value(labels, MEMORY_KIND)


def memory_kinds(profile: Profile, view: View, entries: Iterable[int]) -> dict[str, int] | None:
    sizes: Counter[str] = Counter()
    for index in filter(view.values.__getitem__, entries) if profile.labels else ():
        if kind := _memory_kind(profile.labels_of(index)):
            sizes[kind] += view.values[index]
    return dict(sorted(sizes.items(), key=lambda pair: -abs(pair[1]))) or None


def is_mostly_pages(memory: dict[str, int] | None) -> bool:
    return next(iter(memory or ()), None) == "pages"


def _blocks(view: View, entries: list[int], memory: dict[str, int] | None) -> int | None:
    if view.counts is None or (memory and memory.get("pages")):
        return None
    return sum(map(view.counts.__getitem__, entries))


def standard_error(view: View, entries: Iterable[int], memory: dict[str, int] | None) -> int | None:
    """None for pages, which are not sampled but go to whichever line was running."""
    if view.variances is None or is_mostly_pages(memory):
        return None
    return round(math.sqrt(min(sum(map(view.variances.__getitem__, entries)), 2.0**124)))


class _Callers:
    def __init__(self, profile: Profile, view: View) -> None:
        self._profile, self._values = profile, view.values
        self._is_own = ownership_of(profile.run).own_frames(profile.frames)
        self._has_source = [frame.url[:1] not in "<" for frame in profile.frames]

    def heaviest(self, entries: Iterable[int]) -> Caller | None:
        """The caller behind most of these entries, and its share of them."""
        shares: Counter[tuple[str, str, int | None]] = Counter()
        whole = 0
        for index in entries:
            whole += (value := abs(self._values[index]))
            if value and (caller := self._caller(self._profile.stacks[index])) is not None:
                shares[self._profile.frames[caller][:3]] += value
        if not shares:
            return None
        [(place, size)] = shares.most_common(1)
        return Caller.of(CallFrame(*place), size / whole)

    def _caller(self, stack: tuple[int, ...]) -> int | None:
        if self._is_own[stack[-1]]:
            return None
        caller = next(filter(self._is_own.__getitem__, reversed(stack)), None)
        if caller is None and not self._has_source[stack[-1]]:
            return next(filter(self._has_source.__getitem__, reversed(stack)), None)
        return caller
