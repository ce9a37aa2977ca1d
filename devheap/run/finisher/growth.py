"""For the summary of `run`: what is growing, and which process the user should look at."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from devheap.errors import Error
from devheap.model.profile import Profile
from devheap.questions.leaks.answer import Leaks, find_leaks
from devheap.render.sources import Sources
from devheap.render.text import leaks as text

MOST_JUDGED = 16
"""Children, heaviest first. `devheap leaks` takes any number."""
_MOST_ROWS = 3


class Growth(NamedTuple):
    findings: Leaks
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
    findings = find_leaks(runs)
    # What the program built up and then freed is its peak, which the summary has shown.
    findings.rows = [row for row in findings.growing if row.remark != "freed"]
    leader = runs[findings.rows[0].heaviest_process] if findings.rows else main
    return Growth(findings, children, next((p for p in children if children[p] is leader), None))


def about_growth(growth: Growth, main: Profile) -> list[str]:
    findings, busiest = growth.findings, growth.busiest(main)
    sources = Sources(busiest.run, busiest.end_ns)
    lines = ["Still growing at the end, by the hour:"] if findings.rows else []
    for row in findings.rows[:_MOST_ROWS]:
        place = sources.of(row)
        lines.append(f"{text.per_hour(row.rate):>11}  {text.sparkline(row.history, 8)}  {place}")
        lines += text.details(row, place, findings.processes)
    return lines
