"""For the summary of `run`: what is growing, and which process the user should look at."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from devheap.errors import Error
from devheap.model.profile import Profile
from devheap.questions.leaks.answer import Leaks, find_leaks
from devheap.questions.spikes import SpikeFinder, Spikes
from devheap.render.sources import Sources
from devheap.render.text import leaks as text
from devheap.render.text.spikes import about_highest

MOST_JUDGED = 16
"""Children, heaviest first. `devheap leaks` takes any number."""
_MOST_ROWS, _MOST_WITH_DETAILS = 10, 3


class Growth(NamedTuple):
    findings: Leaks
    events: Spikes
    children: dict[str, Profile]
    """Those that were judged, by path."""
    growing_child: str | None
    """The one that grew most, if that is more than the main process did."""

    def busiest(self, main: Profile) -> Profile:
        if self.growing_child:
            return self.children[self.growing_child]
        return max([main, *self.children.values()], key=lambda profile: profile.allocated)


def judge_run(main: Profile, child_paths: Sequence[str]) -> Growth:
    children = {}
    for path in child_paths[:MOST_JUDGED]:
        from devheap.formats.loading import read_profile

        with suppress(Error):
            children[path] = read_profile(path)
    runs = [main, *sorted(children.values(), key=lambda child: child.start_ns or 0)]
    findings, events = find_leaks(runs), SpikeFinder(limit=2)
    for run in runs:
        events.add(run)
    leader = next((pid for row in findings.growing[:1] for pid in row.pids), None)
    growing_child = next((p for p, child in children.items() if child.run.pid == leader), None)
    return Growth(findings, events.finish(), children, growing_child)


def about_growth(growth: Growth, main: Profile) -> list[str]:
    findings, busiest = growth.findings, growth.busiest(main)
    sources, rows = Sources(busiest.run, busiest.end_ns), findings.growing
    lines = ["Still growing when the work ended:"] if rows else []
    for number, row in enumerate(rows[:_MOST_ROWS]):
        pace, plot = f"+{text.growth(row, findings)}", text.sparkline(row.history, 8)
        lines.append(f"  {pace}  {plot}  {text.name_of(row, sources, findings.by)}")
        lines += text.details(row, sources, findings.processes) * (number < _MOST_WITH_DETAILS)
    lines += [f"  and {len(rows) - _MOST_ROWS:,} more"] * (len(rows) > _MOST_ROWS)
    return lines + text.about_threads(findings) + about_highest(growth.events, sources)
