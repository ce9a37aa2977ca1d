"""`report`: every answer about one run, gathered in one pass over its processes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from devheap.model.combining import Sum
from devheap.model.profile import Label, Profile
from devheap.questions.leaks.answer import LeakFinder, Leaks
from devheap.questions.leaks.rows import LeakRow
from devheap.questions.rss import Rss, RssFinder
from devheap.questions.top import Top, find_top
from devheap.questions.why.answer import Why

PROCESS = "devheap.process"
"""The label that tells the processes of one page apart."""
# Each labelled process has its own copy of every stack, so of many, only the largest get a label.
_MOST_LABELLED, _LABELLED_OF_MANY = 16, 4

_MOST_GROWING = 20
_MOST_OTHERS = 5
_SMALLEST_SHARE = 0.005


@dataclass
class Story:
    title: str
    processes: list[Profile]
    """Each has its run, its times and the totals of its history, but no stacks."""
    whole: Profile
    view: str
    top: Top
    """Only the heaviest of the user's own lines."""
    leaks: Leaks | None
    rss: Rss | None
    why: Why | None = None

    @property
    def notable_rows(self) -> list[LeakRow]:
        """Of `leaks`."""
        rows = self.leaks.every_row if self.leaks else []
        least = _SMALLEST_SHARE * sum(row.live for row in rows)
        growing = [row for row in rows if row.verdict == "growing"]
        others = [row for row in rows[len(growing) :] if row.live >= least]
        return [*growing[:_MOST_GROWING], *others[:_MOST_OTHERS]]


def label_processes(sizes: Mapping[str, int]) -> dict[str, str]:
    """From each input's name and size, the value of its `PROCESS` label."""
    largest = sorted(sizes, key=lambda name: -sizes[name])
    largest = largest[:_LABELLED_OF_MANY] if largest[_MOST_LABELLED:] else largest
    short = list(map(os.path.basename, largest))
    return dict(zip(largest, short if len(set(short)) == len(short) else largest, strict=True))


def find_story(
    named: Iterable[tuple[str, Profile]], view: str | None, labels: Mapping[str, str]
) -> Story:
    """Takes one profile for each process, oldest first."""
    total, finder, can_show_leaks = Sum(), LeakFinder(), True
    processes: list[Profile] = []
    rss = RssFinder()
    for name, profile in named:
        if not processes:
            first_name, whole = name, profile
        elif len(processes) == 1:
            total.add(_labelled(whole, labels.get(first_name)), first_name)
        if processes:
            total.add(_labelled(profile, labels.get(name)), name)
        if can_show_leaks := can_show_leaks and bool(profile.live):
            finder.add(profile)
        rss.add(profile)
        history = profile.history and replace(profile.history, levels={}, floors={})
        processes.append(
            replace(profile, frames=[], stacks=[], views={}, labels=None, history=history)
        )
    whole = total.build() if processes[1:] else whole
    return Story(
        _program(processes[0]) or os.path.basename(first_name) or "Profile",
        processes,
        whole,
        whole.choose_view(view),
        find_top(whole, view, "own", 1),
        finder.finish() if can_show_leaks else None,
        rss.finish(),
    )


def _labelled(profile: Profile, name: str | None) -> Profile:
    label, given = (
        Label(PROCESS, name or "(other processes)"),
        profile.labels or [()] * len(profile.stacks),
    )
    sets = {each: tuple(sorted([*each, label], key=lambda label: label.key)) for each in set(given)}
    return replace(profile, labels=list(map(sets.__getitem__, given)))


def _program(profile: Profile) -> str:
    """The script or module alone, since its arguments may be secrets."""
    words = iter(profile.run.command[1:])
    for word in words:
        if word in ("-X", "-W"):
            next(words, None)
        elif word == "-c":
            break
        elif not word.startswith("-"):
            return os.path.basename(str(word))
    return ""
