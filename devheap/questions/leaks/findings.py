"""The rows of `devheap leaks`: each process's verdicts, added up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import hypot
from typing import NamedTuple

from devheap.model.frames import CallFrame
from devheap.model.notes import Note
from devheap.model.ownership import Ownership
from devheap.model.profile import MEMORY_KIND, Profile
from devheap.model.run import RunKind
from devheap.questions.grouping import BY_LABEL, RowKey
from devheap.questions.leaks import trend
from devheap.questions.leaks.blind_spots import blind_spots
from devheap.questions.leaks.process import Process, Track, Verdict, judge_process
from devheap.questions.leaks.runs import FEWEST_DUMPS
from devheap.questions.leaks.trend import Series
from devheap.questions.top import memory_kinds

_GRID = [step / 48 for step in range(49)]
_PLOT_POINTS = 64

Pair = tuple[Process, Track]


class LabelShare(NamedTuple):
    key: str
    value: str
    share: float
    """Of the row's growth."""


@dataclass
class Finding:
    row: RowKey
    verdict: Verdict
    live: int
    rate: float | None
    """Bytes a second; None if the files do not tell the time."""
    error: float | None
    plot: list[float]
    """Live bytes, evenly spaced in activity."""
    held: int
    """Live bytes before the program tore its work down."""
    remark: str = ""
    """`freed` at the end, `doubles` like a table, `unsure` after a late rise, or `garbage`."""
    processes: int = 1
    """In how many it has this verdict."""
    heaviest_process: int = 0
    """Of those, as an index into the runs."""
    labels: list[LabelShare] = field(default_factory=list)
    memory: dict[str, int] | None = None
    line: CallFrame | None = None
    """The row's own, or for a package or a label, the user's line behind most of its growth."""
    holder: list[str] | None = None
    bound: int | None = None
    holding: str = ""
    """What a snapshot says of it, in words."""


@dataclass
class Findings:
    rows: list[Finding]
    """Growing rows first, fastest first; then by size."""
    seconds: float | None
    processes: int
    notes: list[str]
    obstacle: str = ""
    """Why there are no rows, if nothing could be judged."""

    @property
    def growing(self) -> list[Finding]:
        return [row for row in self.rows if row.verdict == "growing"]

    def sort(self) -> None:
        self.rows.sort(key=_rank)


def find_leaks(runs: Sequence[Profile], by: str = "own") -> Findings:
    """`runs` has one profile for each process, oldest first."""
    others = [judge_process(run, by) for run in runs[1:]]
    has_workers = any(process.can_be_judged for process in others)
    processes = [judge_process(runs[0], by, _forked_at(runs) if has_workers else None), *others]
    judged = [process for process in processes if process.can_be_judged]
    seconds = max((p.history.seconds[-1] for p in processes if p.history.seconds), default=0)
    if not judged:
        return Findings([], seconds or None, len(runs), [], _obstacle(runs))
    by_row: dict[RowKey, list[Pair]] = {}
    for process in processes:
        for key, track in process.tracks.items():
            by_row.setdefault(key, []).append((process, track))
    rows = [_finding(key, pairs, by, processes) for key, pairs in by_row.items()]
    rows = [row for row in rows if row.live or row.held]
    rows.sort(key=_rank)
    notes = blind_spots(processes, {row.row for row in rows if row.verdict == "growing"})
    return Findings(rows, seconds or None, len(runs), notes)


def _rank(row: Finding) -> tuple[object, ...]:
    speed = (row.rate or 0) if row.verdict == "growing" else 0
    return row.verdict != "growing", -speed, -max(row.live, row.held), row.row


def _forked_at(runs: Sequence[Profile]) -> float | None:
    """What the first process had loaded before the second began is the others' start-up."""
    parent, child = runs[:2]
    are_siblings = parent.run.kind is RunKind.PROCESS and parent.run.parent == child.run.parent
    if are_siblings or not (parent.start_ns and parent.duration_ns and child.start_ns):
        return None
    # Another program that it starts late in its run is a helper, not a worker.
    is_fork = parent.run.command == child.run.command
    delay = child.start_ns - parent.start_ns
    return delay / 1e9 if delay < parent.duration_ns * (1 if is_fork else 0.5) else None


def _obstacle(runs: Sequence[Profile]) -> Note:
    ours = RunKind.PROCESS, RunKind.MERGED
    if not any(run.history or (run.start_ns and run.run.kind in ours) for run in runs):
        return Note(
            "no-history",
            f"there is no history to judge: give a profile from `devheap run`, or {FEWEST_DUMPS} "
            "or more dumps of one process; `devheap diff` compares two",
        )
    if not any(run.history for run in runs) and not any(
        run.run.kind is RunKind.PROCESS for run in runs
    ):
        return Note("no-history", "a merged profile has no history: give the files that it is from")
    return Note(
        "too-short",
        "the run is too short to tell a leak from start-up: it did little after its imports; "
        "let it work for longer",
    )


def _finding(key: RowKey, every: list[Pair], by: str, processes: list[Process]) -> Finding:
    live = sum(track.live for _, track in every)
    pairs = [pair for pair in every if pair[0].can_be_judged]
    unjudged = live - sum(track.live for _, track in pairs)
    if not pairs:
        return Finding(key, "startup", live, 0, 0, [live] * _PLOT_POINTS, live)
    held = sum(track.held for _, track in every)
    growing = [pair for pair in pairs if pair[1].verdict == "growing"]
    working = [pair for pair in pairs if pair[1].verdict != "startup"]
    # A leak that has too few samples in each worker may have enough in all of them.
    if not growing and len(working) > 1 and trend.keeps_growing(_pooled(working)):
        growing = working
    leading = growing or working or pairs
    leader, heaviest = max(leading, key=lambda pair: pair[1].series.sizes[-1])
    return Finding(
        key,
        "growing" if growing else heaviest.verdict,
        live,
        *_rate(working or pairs, bool(growing)),
        [unjudged + size for size in _plot(pairs)],
        held,
        heaviest.remark,
        sum(
            pair in leading or (bool(growing) and _has_risen(pair[1])) for pair in working or pairs
        ),
        processes.index(leader),
        _label_shares(growing, by),
        _memory(pairs) if growing else None,
        CallFrame(*key[:3]) if key.line else _line_behind(leader, heaviest),
    )


def _has_risen(track: Track) -> bool:
    """Where another worker's row is growing, less evidence will do."""
    _, rise, error = trend.slope(track.series, is_growing=True)
    return rise > 2 * error


def _line_behind(process: Process, track: Track) -> CallFrame | None:
    profile, ownership = process.profile, Ownership(process.profile)
    gains: Counter[CallFrame] = Counter()
    for entry, gain in (+track.gains).items():
        frames = [profile.frames[index] for index in reversed(profile.stacks[entry])]
        gains[next(filter(ownership.is_own, frames), frames[0])] += gain
    return max(gains, key=gains.__getitem__, default=None)


def _pooled(pairs: list[Pair]) -> Series:
    """Each process's run is stretched to the same length."""
    each = [track.series for _, track in pairs]
    sizes = [sum(series.size_at(at) for series in each) for at in _GRID]
    return Series(_GRID, sizes, max(s.sample for s in each), sum(s.negligible for s in each))


def _rate(pairs: list[Pair], is_growing: bool) -> tuple[float | None, float | None]:
    """Workers that ran side by side add up. Those that took over from each other do not."""
    spans = [_span(process) for process, _ in pairs]
    covered = _covered(spans) if all(process.profile.start_ns for process, _ in pairs) else 0
    rate = error = 0.0
    for (process, track), (begin, end) in zip(pairs, spans, strict=True):
        measured = trend.slope(track.series, is_growing)
        if (seconds := process.seconds_since(measured.first)) <= 0:
            return None, None
        share = (end - begin) / covered if covered else 1
        rate += share * measured.rise / seconds
        error = hypot(error, share * measured.error / seconds)
    return rate, error


def _span(process: Process) -> tuple[float, float]:
    end = (process.profile.end_ns or 0) / 1e9 - process.history.seconds[-1]
    return end + process.history.seconds[process.work[0]], end + process.history.seconds[-1]


def _covered(spans: list[tuple[float, float]]) -> float:
    total, reached = 0.0, float("-inf")
    for begin, end in sorted(spans):
        total += max(0, end - max(begin, reached))
        reached = max(reached, end)
    return total


def _plot(pairs: list[Pair]) -> list[float]:
    plot = [0.0] * _PLOT_POINTS
    for process, track in pairs:
        activity = process.history.activity
        points = [*range(process.work[0]), *process.work]
        first, length = activity[0], activity[points[-1]] - activity[0]
        progress = [(activity[point] - first) / length for point in points]
        whole = Series(progress, [track.levels[point] for point in points], 0, 0)
        for at in range(_PLOT_POINTS):
            plot[at] += whole.size_at(at / (_PLOT_POINTS - 1))
    return plot


def _label_shares(pairs: list[Pair], by: str) -> list[LabelShare]:
    """For each key, the value under which most of the growth came."""
    gains: dict[str, Counter[str]] = {}
    whole = 0
    for process, track in pairs:
        for entry, gain in track.gains.items():
            whole += gain
            for key, value, _ in process.profile.labels_of(entry):
                if isinstance(value, str) and key not in (MEMORY_KIND, by.removeprefix(BY_LABEL)):
                    gains.setdefault(key, Counter())[value] += gain
    return [
        LabelShare(key, value, min(1, gain / whole))
        for key in sorted(gains)
        for value, gain in gains[key].most_common(1)
        if whole > 0 and gain >= 0.2 * whole
    ]


def _memory(pairs: list[Pair]) -> dict[str, int] | None:
    kinds: Counter[str] = Counter()
    for process, track in pairs:
        if view := process.profile.views.get("live"):
            kinds.update(memory_kinds(process.profile, view, track.gains))
    return dict(kinds.most_common()) or None
