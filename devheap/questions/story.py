"""`report`: every answer about one run, gathered in one pass, and what matters most in them."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal

from devheap import columns
from devheap.model.combining import Sum, without_numeric_labels
from devheap.model.notes import code_of
from devheap.model.ownership import is_library, ownership_of
from devheap.model.profile import Label, Profile
from devheap.model.run import RunKind
from devheap.questions.answer import Answer
from devheap.questions.leaks.answer import LeakFinder, Leaks
from devheap.questions.leaks.rows import LeakRow
from devheap.questions.rss import Rss, RssFinder
from devheap.questions.series import TimeSeries, put_on_one_clock, series_of, sum_of
from devheap.questions.spikes import SpikeFinder, Spikes, iso_time
from devheap.questions.top import Top, TopRow, find_top
from devheap.questions.why.answer import Why

PROCESS = "devheap.process"
"""The label that tells the processes of one page apart."""
# Each labelled process has its own copy of every stack, so of many, only the largest get a label.
_MOST_LABELLED, _LABELLED_OF_MANY = 16, 4

_MOST_GROWING, _MOST_OTHERS, _MOST_LINES, _MOST_SPIKES = 20, 5, 10, 10
_SMALLEST_SHARE = 0.005

Topic = Literal[
    "workers",
    "difference",
    "kills",
    "leak",
    "threads",
    "spike",
    "largest",
    "variables",
    "waiting",
    "cache",
    "steady",
    "too-short",
    "rss",
    "filter",
]


@dataclass
class Story(Answer):
    """What matters most comes first in `sentences`. The other answers are under their names."""

    title: str
    sentences: list[str]
    time: str | None
    """When the first process began, which is second 0 of each series."""
    series: list[TimeSeries]
    top: Top
    """The user's own lines."""
    leaks: Leaks | None
    spikes: Spikes | None
    rss: Rss | None
    why: Why | None
    _: KW_ONLY
    whole: Profile = field(repr=False)
    view: str
    total: TimeSeries | None = field(repr=False)
    """The sum of `series`."""
    start_ns: int | None
    processes: int
    is_difference: bool
    filters: str = ""
    unnamed_workers: str = ""
    """Word of workers' files that were not among the inputs."""

    @property
    def topics(self) -> list[Topic]:
        """What there is to say, in order."""
        leaks, why = self.leaks, self.why
        kills, spikes = (self.spikes.kills, self.spikes.spikes) if self.spikes else ([], [])
        is_too_short = bool(leaks and code_of(leaks.obstacle) == "too-short")
        is_told = any(kill.spike for kill in kills) or (kills and self.processes == 1)
        large_parts = self.rss.large_parts if self.rss and self.processes == 1 else []
        is_beyond_heap = any(part.name not in ("python", "native") for part in large_parts)
        applies: dict[Topic, object] = {
            "workers": self.unnamed_workers,
            "difference": self.is_difference,
            "kills": kills,
            "leak": self.unbounded,
            "threads": leaks and leaks.threads and leaks.threads.growing,
            "spike": any(spike.ended != "killed" for spike in spikes),
            "largest": not (self.is_difference or is_told or (spikes and self.view == "peak")),
            "variables": why and why.has_notable_unused and why.moment != "end",
            "waiting": why and why.notable_waiting,
            "cache": self.filling,
            "steady": leaks and not (leaks.obstacle or leaks.growing or self.unnamed_workers),
            "too-short": is_too_short and not (kills or spikes or self.unnamed_workers),
            "rss": is_beyond_heap and not any(row.part for row in self.unbounded),
            "filter": self.filters,
        }
        return [topic for topic, is_so in applies.items() if is_so]

    @property
    def unbounded(self) -> list[LeakRow]:
        return [row for row in (self.leaks.growing if self.leaks else ()) if row.bound is None]

    @property
    def filling(self) -> list[LeakRow]:
        return [row for row in (self.leaks.growing if self.leaks else ()) if row.bound is not None]

    @property
    def notable_rows(self) -> list[LeakRow]:
        """Of `leaks`, apart from start-up and the spikes, which are told elsewhere."""
        rows = self.leaks.every_row if self.leaks else []
        least = max(1, _SMALLEST_SHARE * sum(row.live for row in rows if not row.part))
        others = [
            row
            for row in rows
            if row.verdict in ("levelled", "freed") and max(row.live, row.held) >= least
        ]
        return [*(self.unbounded + self.filling)[:_MOST_GROWING], *others[:_MOST_OTHERS]]

    def verdict_on(self, row: TopRow) -> LeakRow | None:
        rows = self.leaks.every_row if self.leaks else ()
        place = row.function, row.file, row.line
        return next((r for r in rows if (r.function, r.file, r.line) == place and not r.part), None)

    @property
    def peak(self) -> int | None:
        """The most that was live at one time, in all the processes together."""
        view = self.whole.views.get("peak")
        if self.total and (self.processes > 1 or self.filters):
            return max(self.total.highest)
        return sum(view.values) if view else None


def label_processes(inputs: Mapping[str, Profile | None]) -> dict[str, str]:
    """From each input's name and outline, the value of its `PROCESS` label."""
    runs = {name: header and header.run for name, header in inputs.items()}
    largest = sorted(runs, key=lambda name: -(run.peak_rss or 0) if (run := runs[name]) else 0)
    largest = largest[:_LABELLED_OF_MANY] if largest[_MOST_LABELLED:] else largest
    pids = [str(run.pid) if (run := runs[name]) else "" for name in largest]
    for names in pids, list(map(posixpath.basename, largest)):
        if all(names) and len(set(names)) == len(names):
            return dict(zip(largest, names, strict=True))
    return {name: name for name in largest}


def find_story(
    named: Iterable[tuple[str, Profile]],
    view: str | None,
    labels: Mapping[str, str],
    filters: str = "",
) -> Story:
    """Takes one profile for each process, oldest first. RSS has no stacks for filters to match."""
    total, leaks, rss = Sum(), LeakFinder(), RssFinder()
    spikes = SpikeFinder(limit=_MOST_SPIKES, with_stacks=True)
    series: list[TimeSeries] = []
    count, highest_peak, can_show_leaks, has_lost_some = 0, 0, True, False
    for count, (name, profile) in enumerate(named, 1):
        if count == 1:
            first_name, first = name, profile
        elif count == 2:
            total.add(_labelled(first, labels.get(first_name)), first_name)
        if count > 1:
            total.add(_labelled(profile, labels.get(name)), name)
        if can_show_leaks := can_show_leaks and bool(profile.live):
            leaks.add(profile)
        spikes.add(profile)
        rss.add(profile)
        series += filter(None, [series_of(profile)])
        has_lost_some |= profile.run.is_gone or profile.run.ending == "running"
        highest_peak = max(highest_peak, sum(profile.view().values))
    whole = total.build() if count > 1 else first
    # The peaks of workers that took over from each other add up to nothing real.
    if count > 1 and has_lost_some and not view and (live := whole.views.get("live")):
        is_mostly_live = sum(live.values) >= highest_peak / 20
        whole.default_view = "live" if is_mostly_live else whole.default_view
    is_difference = whole.run.kind is RunKind.DIFFERENCE
    if is_difference := is_difference or min(whole.view(view).values, default=0) < 0:
        whole = without_numeric_labels(whole)
    for each in series if filters else ():
        each.rss = [0] * len(each.rss)
    start_ns, found = put_on_one_clock(series), spikes.finish()
    return Story(
        _title(first, whole) or posixpath.basename(first_name) or "Profile",
        [],
        iso_time(start_ns),
        series,
        find_top(whole, view, "own", _MOST_LINES),
        leaks.finish() if can_show_leaks and not is_difference else None,
        found if found.processes or found.kills else None,
        None if filters else rss.finish(),
        None,
        whole=whole,
        view=whole.choose_view(view),
        total=sum_of(series),
        start_ns=start_ns,
        processes=count,
        is_difference=is_difference,
        filters=filters,
    )


def _labelled(profile: Profile, name: str | None) -> Profile:
    label = Label(PROCESS, name or "(other processes)")
    given = profile.labels or [()] * len(profile.stacks)
    sets = {each: tuple(sorted([*each, label], key=lambda label: label.key)) for each in set(given)}
    return replace(profile, labels=list(map(sets.__getitem__, given)))


def _title(first: Profile, whole: Profile) -> str:
    """The script or module or, if that is a server's, the user's package that it ran."""
    option, program = _program(first)
    ownership = ownership_of(whole.run)
    is_own = ownership.own_frames(whole.frames)
    if option == "-m":
        own_files = (frame.url for frame, own in zip(whole.frames, is_own, strict=True) if own)
        is_users = any(f"/{program.replace('.', '/')}" in file for file in own_files)
    else:
        is_users = not is_library(program, first.run.library_paths)
    sizes: Counter[int] = Counter()
    if not is_users and any(is_own):
        values = whole.views.get("allocated", whole.view()).values
        frames = columns.last_marked(whole.stacks, bytes(is_own))
        for frame, size in zip(frames, values, strict=True):
            sizes[frame] += size * is_own[frame]
    packages: Counter[str] = Counter()
    for frame, size in (+sizes).items():
        packages[ownership.package(whole.frames[frame]) or ""] += size
    return max(packages, key=packages.__getitem__, default="") or posixpath.basename(program)


def _program(profile: Profile) -> tuple[str, str]:
    """The script or module and the word before it. Arguments may be secrets."""
    words, before = iter(profile.run.command[1:]), ""
    for word in words:
        if word in ("-X", "-W"):
            next(words, None)
        elif word == "-c":
            break
        elif not word.startswith("-"):
            return before, word
        before = word
    return "", ""
