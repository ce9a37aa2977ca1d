"""`spikes`: each time that memory rose far above its usual level, and each kill."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime, timedelta

from devheap.errors import UsageError
from devheap.model.history import RecordedSpike, SpikeEnd
from devheap.model.profile import MEMORY_KIND, Profile, View
from devheap.model.run import RunInfo
from devheap.model.spike_views import added_by, at_top_of
from devheap.questions.answer import Answer
from devheap.questions.top import TopRow, heaviest_rows

_MOST_ROWS = _MOST_KILLS_WITH_STACKS = 5
_SMALLEST_SHARE = 0.02
_LATEST_NS = 4 * 10**18


@dataclass
class Spike:
    """Spikes are numbered from the highest. `rows` are what it added."""

    number: int
    pid: int | None
    time: str | None
    """Of its top."""
    seconds: float
    """How long it lasted."""
    before: int
    peak: int
    rss: int | None
    labels: dict[str, str]
    """Those under which most of it was added."""
    ended: SpikeEnd
    rows: list[TopRow]
    _: KW_ONLY
    top_ns: int | None
    added: int
    stacks: Profile | None = field(default=None, repr=False)
    """What it added, if that was asked for."""
    at_top: Profile | None = field(default=None, repr=False)
    """All the memory at its top, if that was asked for."""


@dataclass
class Kill:
    """A process that a signal ended, at its last known moment. It may have been idle since.

    If that was in a spike, `rows` are what the spike added. Otherwise they are all that was live.
    """

    pid: int | None
    time: str | None
    live: int
    labels: dict[str, str]
    spike: int | None
    rows: list[TopRow]
    _: KW_ONLY
    end_ns: int | None
    in_spike: Spike | None = field(repr=False)
    stacks: Profile | None = field(default=None, repr=False)
    """Those of `rows`, if they were asked for, and only for the first few kills."""


@dataclass
class Spikes(Answer):
    """The highest spikes come first, and so do the processes that were killed in one."""

    spikes: list[Spike]
    kills: list[Kill]
    dropped: int
    """At least so many lower and older spikes were not kept."""
    _: KW_ONLY
    count: int
    """Of `spikes`, before any limit on their number."""
    highest_dropped: int
    peak: int
    """Of any one process."""
    processes: int
    """Of those whose files can hold spikes."""
    by: str
    run: RunInfo = field(repr=False)
    ended_ns: int | None

    def numbered(self, number: int) -> Spike:
        if not 1 <= number <= len(self.spikes):
            have = f"spikes 1 to {self.count}" if self.count > 1 else "one spike"
            raise UsageError(
                f"--spike {number}: these profiles have {have if self.count else 'no spikes'}; "
                "`devheap spikes` lists them"
            )
        return self.spikes[number - 1]


class SpikeFinder:
    """Takes one profile for each process, and keeps the `limit` highest spikes; 0 is all."""

    def __init__(
        self, by: str = "own", limit: int = 0, with_tops: bool = False, with_stacks: bool = False
    ) -> None:
        self._by, self._limit, self._with_tops = by, limit, with_tops
        self._with_stacks = with_stacks
        self._highest: list[tuple[RecordedSpike, Profile | Spike]] = []
        self._peaks: list[int] = []
        self._kills: list[Kill] = []
        self._peak = self._dropped = self._highest_dropped = self._processes = 0
        self._run, self._ended_ns = RunInfo(), 0

    def add(self, profile: Profile) -> None:
        self._run, self._ended_ns = profile.run, max(self._ended_ns, profile.end_ns or 0)
        fatal = None
        if spikes := profile.spikes:
            self._processes += 1
            self._peak = max([self._peak, *(profile.curve.highest if profile.curve else ())])
            self._dropped += spikes.dropped
            self._highest_dropped = max(self._highest_dropped, spikes.highest_dropped)
            for recorded in filter(lambda each: each.added, spikes.kept):
                self._peaks.append(recorded.peak)
                if recorded.ended == "killed":
                    fatal = self._describe(recorded, profile)
                self._highest.append((recorded, (recorded.ended == "killed" and fatal) or profile))
            self._highest.sort(key=lambda pair: (-pair[0].peak, pair[0].top))
            del self._highest[self._limit or len(self._highest) :]
            # Only now, so that no time goes on those that are too low to be listed.
            self._highest = [
                (recorded, self._describe(recorded, each) if isinstance(each, Profile) else each)
                for recorded, each in self._highest
            ]
        if profile.run.ending == "killed" and profile.live:
            self._kills.append(self._kill(profile, fatal))
            self._kills.sort(key=lambda kill: (not kill.in_spike, -kill.live))
            for kill in self._kills[_MOST_KILLS_WITH_STACKS:]:
                kill.stacks = None

    def add_if_killed(self, profile: Profile) -> None:
        if profile.run.ending == "killed":
            self.add(profile)

    def finish(self) -> Spikes:
        spikes = [spike for _, spike in self._highest if isinstance(spike, Spike)]
        for number, spike in enumerate(spikes, 1):
            spike.number = number
        for kill in self._kills:
            if fatal := kill.in_spike:
                fatal.number = fatal.number or 1 + sum(peak > fatal.peak for peak in self._peaks)
                kill.spike = fatal.number
        return Spikes(
            spikes,
            self._kills,
            self._dropped,
            count=len(self._peaks),
            highest_dropped=self._highest_dropped,
            peak=self._peak,
            processes=self._processes,
            by=self._by,
            run=self._run,
            ended_ns=self._ended_ns or None,
        )

    def _describe(self, recorded: RecordedSpike, profile: Profile) -> Spike:
        added = added_by(profile, recorded)
        top_ns = profile.start_ns and profile.start_ns + round(recorded.top * 1e9)
        return Spike(
            0,
            profile.run.pid,
            iso_time(top_ns),
            round(max(0, recorded.end - recorded.began), 6),
            recorded.before,
            recorded.peak,
            recorded.rss or None,
            _main_labels(added, added.view()),
            recorded.ended,
            self._rows(added, None),
            top_ns=top_ns,
            added=sum(recorded.added.values()),
            stacks=added if self._with_stacks else None,
            at_top=at_top_of(profile, recorded) if self._with_tops else None,
        )

    def _kill(self, profile: Profile, fatal: Spike | None) -> Kill:
        live = profile.view("live")
        stacks = fatal.stacks if fatal else replace(profile, views={"live": live}, history=None)
        return Kill(
            profile.run.pid,
            iso_time(profile.end_ns),
            sum(live.values),
            fatal.labels if fatal else _main_labels(profile, live),
            None,
            fatal.rows if fatal else self._rows(profile, "live"),
            end_ns=profile.end_ns,
            in_spike=fatal,
            stacks=stacks if self._with_stacks else None,
        )

    def _rows(self, profile: Profile, view: str | None) -> list[TopRow]:
        least = max(1, _SMALLEST_SHARE * sum(profile.view(view).values))
        rows = heaviest_rows(profile, view, self._by, _MOST_ROWS)
        return rows[:1] + [row for row in rows[1:] if row.self >= least]


def _main_labels(profile: Profile, view: View) -> dict[str, str]:
    sizes: Counter[tuple[str, str]] = Counter()
    for labels, size in zip(profile.labels or (), view.values, strict=False):
        for key, value, _ in labels if size else ():
            sizes[key, str(value)] += size
    half = sum(view.values) / 2
    return dict(sorted(pair for pair in sizes if sizes[pair] > half and pair[0] != MEMORY_KIND))


def iso_time(time_ns: int | None) -> str | None:
    """In UTC, to the millisecond."""
    if not time_ns or not 0 < time_ns < _LATEST_NS:
        return None
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time_ns // 1000)
    return moment.isoformat(timespec="milliseconds")
