"""Adds one row up over the processes. Only sums are kept, so each process can then be dropped."""

from collections import Counter
from dataclasses import dataclass, field
from math import hypot, log
from operator import add

from devheap.model.frames import CallFrame
from devheap.model.ownership import ownership_of
from devheap.model.profile import MEMORY_KIND
from devheap.questions.grouping import RowKey
from devheap.questions.leaks import trend
from devheap.questions.leaks.judged import JudgedProcess, Remark, RowHistory, Verdict
from devheap.questions.leaks.rows import LabelShare, LeakRow, Per
from devheap.questions.leaks.trend import Series, Slope
from devheap.questions.top import memory_kinds

_GRID = [step / 48 for step in range(49)]
_PLOT = [step / 63 for step in range(64)]
_FEWEST_ENTRIES = 5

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
    size: float = -1
    verdict: Verdict = "startup"
    remark: Remark | None = None
    frame: CallFrame | None = None
    gain: int = 0
    gain_by_label: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, key: RowKey, number: int, process: JudgedProcess, row: RowHistory) -> None:
        self.bits |= 1 << number
        if (size := max(row.series.sizes[-1], row.live, row.held)) > self.size:
            self.size, self.verdict, self.remark = size, row.verdict, row.remark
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


class _PerEntry:
    """A row's gain under each label, beside how often that label was entered meanwhile."""

    def __init__(self) -> None:
        self._whole = 0
        self._gains, self._entered = Counter[str](), Counter[str]()

    def add(self, process: JudgedProcess, row: RowHistory, slope: Slope) -> None:
        history, first, last = process.history, process.work[slope.first], process.work[-1]
        for label, counts in history.counts.items():
            self._entered[label] += counts[last] - counts[first]
        for entry in row.gains if history.counts else ():
            self._whole += (gain := history.levels[entry][last] - history.levels[entry][first])
            for name, value, _ in process.profile.labels_of(entry):
                self._gains[f"{name}={value}"] += gain

    def best(self) -> Per | None:
        """The label that has nearly all of the gain, or else the key whose values do together."""
        by_key: dict[str, list[str]] = {}
        for label, gain in self._gains.most_common():
            if gain > 0 and self._entered[label]:
                by_key.setdefault(label.partition("=")[0], []).append(label)
        for key in sorted(by_key, key=lambda key: key not in ("route", "task")):
            heaviest = by_key[key][0]
            every = [label for label in self._entered if label.startswith(f"{key}=")]
            for name, labels in (heaviest, [heaviest]), (key, every):
                gain, count = (
                    sum(t[each] for each in labels) for t in (self._gains, self._entered)
                )
                if gain >= 0.8 * self._whole and count >= _FEWEST_ENTRIES:
                    return Per(name, round(gain / count))
        return None


class RowTally:
    def __init__(self, key: RowKey) -> None:
        self._key = key
        self._live = self._held = self._unjudged = self._grown = self._fallen = 0
        self._rises: list[tuple[float, int | None]] = []
        """With its pid, for each process in which it rose."""
        self._evidence = 0.0
        """In the process that has the most: how many times the least that a verdict needs."""
        self._per = _PerEntry()
        self._growing, self._working, self._idle = _Members(), _Members(), _Members()
        """`_working` includes `_growing`. In `_idle`, the row's verdict is `startup`."""
        self._rate_if_growing, self._rate_if_not, self._idle_rate = _Rate(), _Rate(), _Rate()
        self._plots = [0.0] * len(_PLOT), [0.0] * len(_PLOT)
        """Of the processes that lasted, and of those that are gone."""
        self._held_by_gone, self._gone, self._unjudged_spike = 0, 0, False
        self._pooled = Series(_GRID, [0.0] * len(_GRID), 0, 0)
        """Of `_working`, with each process's run stretched to the same length."""
        self._memory: Counter[str] = Counter()

    def add(self, number: int, process: JudgedProcess, row: RowHistory) -> None:
        if process.profile.run.is_gone:
            self._held_by_gone = max(self._held_by_gone, row.held if process.work else 0)
        else:
            self._live += row.live
            self._held += row.held
            self._unjudged += 0 if process.work else row.live
        if not process.can_be_judged:
            self._unjudged_spike |= row.verdict == "spike"
            return
        self._gone += process.profile.run.is_gone
        plot = self._plots[process.profile.run.is_gone]
        plot[:] = map(add, plot, process.whole_run(row.levels).sizes_at(_PLOT))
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
        pooled, series = self._pooled, row.series
        if row.verdict == "growing" or slope.rise > 2 * slope.error:
            self._rises.append((slope.rise, process.profile.run.pid))
            self._per.add(process, row, slope)
        self._fallen -= round(sum(step for step in series.steps() if step < 0))
        self._grown += round(trend.whole_rise(series, slope))
        if row.verdict == "growing":
            self._evidence = max(self._evidence, trend.evidence(series, slope))
        sizes = list(map(add, pooled.sizes, series.sizes_at(_GRID)))
        sample = max(pooled.sample, series.sample)
        self._pooled = Series(_GRID, sizes, sample, pooled.negligible + series.negligible)

    def row(self, spans: dict[int, Span | None], label_key: str | None) -> LeakRow:
        """`spans` are by process number. `label_key` is the one that rows are grouped by."""
        function, file, line, key = self._key
        name = function or None, file or None, line or None, key or None
        plot = [size / max(1, self._gone) for size in self._plots[1]]
        plot = self._plots[0] if self._plots[0][-1] >= plot[-1] / 2 else plot
        history = [round(self._unjudged + size) for size in plot]
        judged = self._working if self._working.bits else self._idle
        if not judged.bits:
            verdict: Verdict = "spike" if self._unjudged_spike else "startup"
            return LeakRow(*name, verdict, self._live, 0, 0, history, held=self._held)
        is_growing = self._is_growing()
        leading = self._growing if self._growing.bits and is_growing else judged
        verdict, remark = leading.verdict, leading.remark
        if verdict == "growing" and not is_growing:
            verdict, remark = "levelled", "unsure"
        if remark == "uncollected":
            verdict, remark = ("levelled", remark) if is_growing else (verdict, None)
        if verdict == "levelled" and not self._live:
            verdict, remark = "freed", "freed"
        rate = self._rate_if_not if self._working.bits else self._idle_rate
        own_spans = [span for number, span in spans.items() if judged.bits >> number & 1]
        rises = sorted(self._rises if is_growing else (), key=lambda rise: -rise[0])
        return LeakRow(
            *name,
            "growing" if is_growing and remark != "uncollected" else verdict,
            self._live,
            *(self._rate_if_growing if is_growing else rate).over(own_spans),
            history,
            remark,
            leading.label_shares(but=label_key) if is_growing else {},
            (dict(self._memory.most_common()) or None) if is_growing else None,
            grown=max(0, self._grown) if is_growing else None,
            pids=[pid for _, pid in rises if pid],
            per=self._per.best() if is_growing else None,
            held=self._held or self._held_by_gone,
            processes=len(rises) or judged.bits.bit_count(),
            frame=leading.frame,
        )

    def _is_growing(self) -> bool:
        growing, working = self._growing.bits.bit_count(), self._working.bits.bit_count()
        # Among many workers, a few rise by chance. So a few need more evidence than most do.
        if growing and (growing > working / 2 or self._evidence >= 1 + log(working / growing)):
            return True
        # A leak that has too few samples in each worker may have enough in all of them together.
        # But a sum also smooths away the falls by which garbage is known.
        return working > 1 and self._fallen < self._grown / 2 and trend.keeps_growing(self._pooled)


def _line_behind(process: JudgedProcess, row: RowHistory) -> CallFrame | None:
    profile, ownership = process.profile, ownership_of(process.profile.run)
    gains: Counter[CallFrame] = Counter()
    for entry, gain in (+row.gains).items():
        frames = [profile.frames[index] for index in reversed(profile.stacks[entry])]
        gains[next(filter(ownership.is_own, frames), frames[0])] += gain
    return max(gains, key=gains.__getitem__, default=None)
