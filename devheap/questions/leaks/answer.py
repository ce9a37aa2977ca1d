"""The answer of `leaks`: each process's verdicts, added up."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace

from devheap.model.notes import Note
from devheap.model.profile import FEWEST_DUMPS, Profile
from devheap.model.run import RunInfo, RunKind
from devheap.questions.answer import Answer, Place
from devheap.questions.grouping import RowKey, label_key_of
from devheap.questions.leaks.beyond_heap import growth_beyond_heap
from devheap.questions.leaks.blind_spots import BlindSpots
from devheap.questions.leaks.judged import JudgedProcess
from devheap.questions.leaks.process import judge_process
from devheap.questions.leaks.rows import LeakRow
from devheap.questions.leaks.tally import RowTally, Span
from devheap.questions.leaks.threads import Threads, count_threads
from devheap.questions.survivors import find_survivors

_SHORT_RUN = 300
_LEAST_FREED = 2**18
_FEWEST_SAMPLES = 16

# From the most to the least promising input.
_OBSTACLES = (
    Note(
        "too-short",
        "the run is too short to tell a leak from start-up: it did little after its imports; "
        "let it work for longer",
    ),
    Note("no-history", "a merged profile has no history: give the files that it was made from"),
    Note(
        "no-history",
        f"there is no history to judge: give a profile from `devheap run`, or {FEWEST_DUMPS} "
        "or more dumps of one process; `devheap diff` compares two",
    ),
)


@dataclass
class Leaks(Answer):
    """What keeps growing. Growing rows come first, fastest first; the others follow by size."""

    seconds: float | None
    """Of the longest process."""
    processes: int
    notes: list[str]
    rows: list[LeakRow]
    threads: Threads | None
    """Of the process that gained the most. Null where they were not counted."""
    _: KW_ONLY
    every_row: list[LeakRow] = field(repr=False)
    """`rows`, before any limit on their number."""
    by: str
    run: RunInfo = field(repr=False)
    ended_ns: int | None
    obstacle: str = ""
    """Why there are no rows, if nothing could be judged."""
    growing_pid: int | None = None
    """The running process that has most of the first row."""
    folds_startup: bool = True
    fail_above: int | None = None

    @property
    def grown(self) -> int:
        """By the rows that may leak: not caches that are known to have a bound."""
        return self.uncollected + sum(row.grown or 0 for row in self.growing if row.bound is None)

    @property
    def uncollected(self) -> int:
        """What was gained by rows that may be garbage."""
        return sum(row.grown or 0 for row in self.every_row if row.remark == "uncollected")

    @property
    def failed(self) -> bool:
        """Whether they gained more than `fail_above`. A run that cannot be judged fails too."""
        limit = self.fail_above
        return limit is not None and (self.grown > limit or bool(self.obstacle))

    @property
    def growing(self) -> list[LeakRow]:
        return [row for row in self.every_row if row.verdict == "growing"]

    @property
    def is_short(self) -> bool:
        """Whether it is too short for an hourly rate."""
        return (self.seconds or 0) < _SHORT_RUN

    @property
    def least_visible_growth(self) -> float | None:
        """In one row; None if that is too little to mention."""
        interval = self.run.interval or 0
        return _FEWEST_SAMPLES * interval if interval > 4096 else None


class LeakFinder:
    """Takes one profile for each process, oldest first. Only the first is kept."""

    def __init__(self, by: str = "own") -> None:
        self._by = by
        self._first: Profile | None = None
        self._forked_at: float | None = None
        self._count = 0
        self._seconds = 0.0
        self._obstacle = len(_OBSTACLES) - 1
        self._run = RunInfo()
        self._ended_ns: int | None = None
        self._spans: dict[int, Span | None] = {}
        """Of the processes that could be judged."""
        self._tallies: dict[RowKey, RowTally] = {}
        self._parts: dict[str, RowTally] = {}
        self._survivors: tuple[int, list[Place]] = 0, []
        """In the process with the most free memory."""
        self._blind_spots = BlindSpots()
        self._threads: list[Threads] = []

    def add(self, profile: Profile) -> None:
        self._obstacle = min(self._obstacle, _obstacle_for(profile))
        self._run, self._ended_ns = profile.run, profile.duration_ns and profile.end_ns
        if self._first is None:
            self._first = profile  # Whether it is a master depends on those that follow.
        else:
            if self._count == 1:
                self._forked_at = _forked_at(self._first, profile)
            self._tally(self._count, judge_process(profile, self._by))
        self._count += 1

    def _tally(self, number: int, process: JudgedProcess) -> None:
        self._seconds = max([self._seconds, *process.history.seconds[-1:]])
        if process.can_be_judged:
            self._spans[number] = process.span
        self._blind_spots.add(process)
        self._threads += filter(None, [count_threads(process)])
        for key, row in process.tracks.items():
            if key not in self._tallies:
                self._tallies[key] = RowTally(key)
            self._tallies[key].add(number, process, row)
        if beyond := growth_beyond_heap(process):
            part, row = beyond
            self._parts.setdefault(part, RowTally(RowKey())).add(number, process, row)
            reading = process.profile.run.rss_parts
            if part == "free" and reading and reading.kept_by and row.live > self._survivors[0]:
                allocator = max(reading.kept_by, key=reading.kept_by.__getitem__)
                self._survivors = row.live, find_survivors(process.profile, allocator)

    def finish(self) -> Leaks:
        if self._first:
            forked_at = self._forked_at if self._spans else None
            self._tally(0, judge_process(self._first, self._by, forked_at))
        obstacle = "" if self._spans else _OBSTACLES[self._obstacle]
        tallies = {} if obstacle else self._tallies
        by_key = {k: each.row(self._spans, label_key_of(self._by)) for k, each in tallies.items()}
        growing = {key for key, row in by_key.items() if row.verdict == "growing"}
        rows = [row for row in by_key.values() if row.live or row.grown or row.held > _LEAST_FREED]
        for part, tally in self._parts.items():
            survivors = self._survivors[1] if part == "free" else []
            rows.append(replace(tally.row(self._spans, None), part=part, survivors=survivors))
        rows.sort(key=lambda row: row.rank)
        return Leaks(
            self._seconds or None,
            self._count,
            [obstacle] if obstacle else self._blind_spots.notes(growing),
            rows,
            max(self._threads, key=lambda each: each.rank, default=None),
            every_row=rows,
            by=self._by,
            run=self._run,
            ended_ns=self._ended_ns,
            obstacle=obstacle,
        )


def find_leaks(processes: Iterable[Profile], by: str = "own") -> Leaks:
    finder = LeakFinder(by)
    for profile in processes:
        finder.add(profile)
    return finder.finish()


def _forked_at(parent: Profile, child: Profile) -> float | None:
    """What the first process had loaded before the second began is the others' start-up."""
    are_siblings = parent.run.kind is RunKind.PROCESS and parent.run.parent == child.run.parent
    if are_siblings or not (parent.start_ns and parent.duration_ns and child.start_ns):
        return None
    # Another program that it starts late in its run is a helper, not a worker.
    is_fork = parent.run.command == child.run.command
    delay = child.start_ns - parent.start_ns
    return delay / 1e9 if delay < parent.duration_ns * (1 if is_fork else 0.5) else None


def _obstacle_for(profile: Profile) -> int:
    """An index into `_OBSTACLES`, in case no process can be judged."""
    if profile.history or (profile.start_ns and profile.run.kind is RunKind.PROCESS):
        return 0
    return 1 if profile.start_ns and profile.run.kind is RunKind.MERGED else 2
