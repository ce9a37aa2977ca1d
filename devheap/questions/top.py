"""A profile as a table: its heaviest lines, functions, files, packages or labels."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from devheap.model.frames import CallFrame
from devheap.model.ownership import Ownership
from devheap.model.profile import MEMORY_KIND, Profile, View, label_value
from devheap.questions.grouping import Grouping


class Row(NamedTuple):
    """What is unknown, or merged away by the grouping, is None."""

    function: str | None
    file: str | None
    line: int | None
    self: int
    total: int
    """With everything it called; recursion counts once."""
    key: str | None
    """The package, or the label's value."""
    blocks: int | None
    error: int | None
    """One standard error of `self`."""
    memory: dict[str, int] | None
    """`self` by kind: python, native or pages."""
    caller: CallFrame | None
    """For a row in a library: the nearest line of the user's own behind most of `self`.

    Where there is none and the row has no source to read, the nearest line that has.
    """
    caller_share: float

    @property
    def is_noise(self) -> bool:
        """Whether sampling alone could have made the row: it is within two errors of nothing."""
        return bool(self.error and abs(self.self) <= 2 * self.error)


def heaviest_rows(
    profile: Profile, view: str | None = None, by: str = "line", limit: int | None = None
) -> list[Row]:
    """The first `limit` rows, or all, by the size of `self` whatever its sign."""
    numbers = profile.views[profile.choose_view(view)]
    grouping = Grouping(profile, by)
    keys = grouping.keys
    own = [0] * len(keys)
    entries: list[list[int]] = [[] for _ in keys]
    for index, (row, value) in enumerate(zip(grouping.of_entry, numbers.values, strict=True)):
        own[row] += value
        entries[row].append(index)
    # Totals are the costly part, so find them only for rows that can make the table.
    floor = sorted(map(abs, own))[-limit] if limit and limit < len(own) else 0
    totals = _totals(profile, numbers, grouping, [abs(size) >= floor for size in own])

    # Under `own`, a library's frames get a row only for stacks with no own frame.
    shown = [row for row, total in totals.items() if own[row] or (total and by != "own")]
    shown.sort(key=lambda row: (-abs(own[row]), -abs(totals[row]), keys[row]))
    callers = _Callers(profile, numbers)
    rows = []
    for row in shown[: limit or None]:
        function, file, line, key = keys[row]
        memory = memory_kinds(profile, numbers, entries[row])
        rows.append(
            Row(
                *(function or None, file or None, line or None, own[row], totals[row], key or None),
                _blocks(numbers, entries[row], memory),
                standard_error(numbers, entries[row], memory),
                memory,
                *callers.heaviest(entries[row] if by in ("line", "function", "file") else ()),
            )
        )
    return rows


def _totals(profile: Profile, view: View, grouping: Grouping, wanted: list[bool]) -> Counter[int]:
    rows = {i: row for i, row in enumerate(grouping.of_frame) if row is not None and wanted[row]}
    frames = set(rows)
    totals: Counter[int] = Counter()
    for stack, leaf, value in zip(profile.stacks, grouping.of_entry, view.values, strict=True):
        if value:
            passed = {rows[frame] for frame in frames.intersection(stack)}
            for row in passed | {leaf} if wanted[leaf] else passed:
                totals[row] += value
    return totals


def memory_kinds(profile: Profile, view: View, entries: Iterable[int]) -> dict[str, int] | None:
    sizes: Counter[str] = Counter()
    for index in entries if profile.labels else ():
        if view.values[index] and (kind := label_value(profile.labels_of(index), MEMORY_KIND)):
            sizes[kind] += view.values[index]
    return dict(sorted(sizes.items(), key=lambda pair: -abs(pair[1]))) or None


def is_mostly_pages(memory: dict[str, int] | None) -> bool:
    return next(iter(memory or ()), None) == "pages"


def _blocks(view: View, entries: list[int], memory: dict[str, int] | None) -> int | None:
    if view.counts is None or (memory and memory.get("pages")):
        return None
    return sum(map(view.counts.__getitem__, entries))


def standard_error(view: View, entries: Iterable[int], memory: dict[str, int] | None) -> int | None:
    """Pages are not sampled, but neither are they exact: they go to whichever line was running."""
    if view.variances is None or is_mostly_pages(memory):
        return None
    return round(math.sqrt(min(sum(map(view.variances.__getitem__, entries)), 2.0**124)))


class _Callers:
    def __init__(self, profile: Profile, view: View) -> None:
        self._profile, self._values = profile, view.values
        self._is_own = list(map(Ownership(profile).is_own, profile.frames))
        self._has_source = [frame.url[:1] not in "<" for frame in profile.frames]

    def heaviest(self, entries: Iterable[int]) -> tuple[CallFrame | None, float]:
        """The caller behind most of these entries, and its share of them."""
        shares: Counter[tuple[str, str, int | None]] = Counter()
        whole = 0
        for index in entries:
            whole += (value := abs(self._values[index]))
            if value and (caller := self._caller(self._profile.stacks[index])) is not None:
                shares[self._profile.frames[caller][:3]] += value
        if not shares:
            return None, 0
        [(place, size)] = shares.most_common(1)
        return CallFrame(*place), size / whole

    def _caller(self, stack: tuple[int, ...]) -> int | None:
        if self._is_own[stack[-1]]:
            return None
        caller = next(filter(self._is_own.__getitem__, reversed(stack)), None)
        if caller is None and not self._has_source[stack[-1]]:
            return next(filter(self._has_source.__getitem__, reversed(stack)), None)
        return caller
