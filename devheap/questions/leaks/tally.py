"""Adds one row up over the processes. Only sums are kept, so each process can then be dropped."""

from collections import Counter
from dataclasses import dataclass, field
from math import hypot
from operator import add

from devheap.model.frames import CallFrame
from devheap.model.ownership import ownership_of
from devheap.model.profile import MEMORY_KIND
from devheap.questions.grouping import RowKey
from devheap.questions.leaks import trend
from devheap.questions.leaks.process import JudgedProcess, Remark, RowHistory, Verdict
from devheap.questions.leaks.rows import LabelShare, LeakRow
from devheap.questions.leaks.trend import Series, Slope
from devheap.questions.top import memory_kinds

_GRID = [step / 48 for step in range(49)]
_PLOT = [step / 63 for step in range(64)]

Span = tuple[float, float]
"""When a process began and ended its work, in seconds since 1970."""


@dataclass
class _Rate:
    """Workers that ran side by side add up. Those that took over from each other do not."""

    plain: tuple[float, float] = 0, 0
    """The sum of the rates, and its error."""
    timed: tuple[float, float] = 0, 0
    """The same, with each multiplied by how long its process worked."""
    is_known: bool = True

    def add(self, process: JudgedProcess, slope: Slope) -> None:
        if (seconds := process.seconds_since(slope.first)) <= 0:
            self.is_known = False
            return
        rate, error, length = slope.rise / seconds, slope.error / seconds, process.seconds_since(0)
        length += process.history.seconds[-1] - process.history.seconds[process.work[-1]]
        self.plain = self.plain[0] + rate, hypot(self.plain[1], error)
        self.timed = self.timed[0] + rate * length, hypot(self.timed[1], error * length)

    def over(self, spans: list[Span | None]) -> tuple[float | None, float | None]:
        if not self.is_known:
            return None, None
        covered, reached = 0.0, float("-inf")
        for begin, end in sorted(filter(None, spans)) if all(spans) else ():
            covered += max(0, end - max(begin, reached))
            reached = max(reached, end)
        return (self.timed[0] / covered, self.timed[1] / covered) if covered else self.plain


@dataclass
class _Members:
    """Some of the processes, and what the row is like in the one where it is heaviest."""

    bits: int = 0
    """A bit for each process's number."""
    heaviest: int = 0
    size: float = -1
    verdict: Verdict = "startup"
    remark: Remark | None = None
    frame: CallFrame | None = None
    gain: int = 0
    gain_by_label: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, key: RowKey, number: int, process: JudgedProcess, row: RowHistory) -> None:
        self.bits |= 1 << number
        if (row.series.sizes[-1], -number) > (self.size, -self.heaviest):
            self.heaviest, self.size = number, row.series.sizes[-1]
            self.verdict, self.remark = row.verdict, row.remark
            self.frame = CallFrame(*key[:3]) if key.line else _line_behind(process, row)
        self.gain += row.gains.total()
        for entry, gain in row.gains.items() if row.verdict != "startup" else ():
            for name, value, _ in process.profile.labels_of(entry):
                if isinstance(value, str) and name != MEMORY_KIND:
                    self.gain_by_label[name, value] += gain

    def label_shares(self, but: str | None) -> dict[str, LabelShare]:
        shares: dict[str, LabelShare] = {}
        for (name, value), gain in self.gain_by_label.most_common():
            if name != but and self.gain > 0 and gain >= 0.2 * self.gain:
                shares.setdefault(name, LabelShare(value, min(1, gain / self.gain)))
        return dict(sorted(shares.items()))


class RowTally:
    def __init__(self, key: RowKey) -> None:
        self._key = key
        self._live = self._held = self._unjudged = self._risen = 0
        self._growing, self._working, self._idle = _Members(), _Members(), _Members()
        """`_working` includes `_growing`. In `_idle`, the row's verdict is `startup`."""
        self._rate_if_growing, self._rate_if_not, self._idle_rate = _Rate(), _Rate(), _Rate()
        self._plot = [0.0] * len(_PLOT)
        self._pooled = Series(_GRID, [0.0] * len(_GRID), 0, 0)
        """Of `_working`, with each process's run stretched to the same length."""
        self._memory: Counter[str] = Counter()

    def add(self, number: int, process: JudgedProcess, row: RowHistory) -> None:
        self._live += row.live
        self._held += row.held
        if not process.can_be_judged:
            self._unjudged += row.live
            return
        self._plot = list(map(add, self._plot, process.whole_run(row.levels).sizes_at(_PLOT)))
        if view := process.profile.views.get("live"):
            self._memory.update(memory_kinds(process.profile, view, row.gains))
        if row.verdict == "startup":
            self._idle.add(self._key, number, process, row)
            self._idle_rate.add(process, trend.slope(row.series, is_growing=False))
            return
        self._working.add(self._key, number, process, row)
        if row.verdict == "growing":
            self._growing.add(self._key, number, process, row)
        self._rate_if_not.add(process, trend.slope(row.series, is_growing=False))
        self._rate_if_growing.add(process, slope := trend.slope(row.series, is_growing=True))
        # If the row grows in another worker, less evidence will do in this one.
        self._risen += row.verdict == "growing" or slope.rise > 2 * slope.error
        pooled, series = self._pooled, row.series
        sizes = list(map(add, pooled.sizes, series.sizes_at(_GRID)))
        sample = max(pooled.sample, series.sample)
        self._pooled = Series(_GRID, sizes, sample, pooled.negligible + series.negligible)

    def row(self, spans: dict[int, Span | None], label_key: str | None) -> LeakRow:
        """`spans` are by process number. `label_key` is the one that rows are grouped by."""
        function, file, line, key = self._key
        name = function or None, file or None, line or None, key or None
        history = [round(self._unjudged + size) for size in self._plot]
        judged = self._working if self._working.bits else self._idle
        if not judged.bits:
            return LeakRow(*name, "startup", self._live, 0, 0, history, held=self._live)
        # A leak that has too few samples in each worker may have enough in all of them together.
        is_growing = bool(self._growing.bits) or (
            self._working.bits.bit_count() > 1 and trend.keeps_growing(self._pooled)
        )
        leading = self._growing if self._growing.bits else judged
        rate = self._rate_if_not if self._working.bits else self._idle_rate
        own_spans = [span for number, span in spans.items() if judged.bits >> number & 1]
        return LeakRow(
            *name,
            "growing" if is_growing else leading.verdict,
            self._live,
            *(self._rate_if_growing if is_growing else rate).over(own_spans),
            history,
            leading.remark,
            leading.label_shares(but=label_key) if is_growing else {},
            (dict(self._memory.most_common()) or None) if is_growing else None,
            held=self._held,
            processes=self._risen if self._growing.bits else judged.bits.bit_count(),
            heaviest_process=leading.heaviest,
            frame=leading.frame,
        )


def _line_behind(process: JudgedProcess, row: RowHistory) -> CallFrame | None:
    profile, ownership = process.profile, ownership_of(process.profile.run)
    gains: Counter[CallFrame] = Counter()
    for entry, gain in (+row.gains).items():
        frames = [profile.frames[index] for index in reversed(profile.stacks[entry])]
        gains[next(filter(ownership.is_own, frames), frames[0])] += gain
    return max(gains, key=gains.__getitem__, default=None)
