"""Rows as lines of text: what `top`, the summary of `run` and the integrations have in common."""

from collections.abc import Iterable
from typing import NamedTuple

from devheap.model.profile import Profile
from devheap.questions.top import Top, TopRow, find_top
from devheap.render.escaping import printable
from devheap.render.sources import SourceLine, Sources
from devheap.units import format_size

INDENT = " " * 20
TOO_FEW_SAMPLES = "too few samples"
_ABOUT_PAGES = (
    "Rows marked `pages` count resident pages, not blocks: memory that a library's own allocator "
    "took while that line ran."
)
_SMALLEST_KIND = 0.1


class HeavyLine(NamedTuple):
    size: int
    share: float
    origin: SourceLine
    caller: SourceLine | None
    """The user's own line, where `origin` lies in a library."""
    caller_share: float
    kind: str
    is_noise: bool


def heavy_lines(profile: Profile, view: str, limit: int = 5, by: str = "line") -> list[HeavyLine]:
    top = find_top(profile, view or None, by, limit)
    return lines_of(top, top.notable_rows)


def lines_of(top: Top, rows: list[TopRow], with_source: bool = True) -> list[HeavyLine]:
    sources = Sources(top.run, top.ended_ns, with_source)
    return [
        HeavyLine(
            row.self,
            abs(row.self) / (top.magnitude or 1),
            sources.of(row),
            sources.of(row.caller) if row.caller else None,
            row.caller.share if row.caller else 0,
            kind_name(row.memory),
            row.is_noise,
        )
        for row in rows
    ]


def kind_name(memory: dict[str, int] | None) -> str:
    """Such as `python` or `native+python`, heaviest first. `pages` is always named."""
    least = _SMALLEST_KIND * sum(map(abs, (memory or {}).values()))
    kinds = (
        k for k, size in (memory or {}).items() if abs(size) >= least or (size and k == "pages")
    )
    return printable("+".join(kinds))


def about_pages(kinds: Iterable[str]) -> list[str]:
    return [_ABOUT_PAGES] if any("pages" in kind for kind in kinds) else []


def details(line: HeavyLine) -> list[str]:
    """What goes under a row: its source, and its caller with that one's source."""
    text = [INDENT + line.origin.source] if line.origin.source else []
    if line.caller:
        share = f"{line.caller_share:.0%} " if line.caller_share < 0.995 else ""
        text.append(f"{INDENT[2:]}{share}called from {line.caller}")
        text += [INDENT + line.caller.source] if line.caller.source else []
    return text


def render_lines(lines: list[HeavyLine]) -> list[str]:
    text = []
    for line in lines:
        remarks = ", ".join(filter(None, (line.kind, TOO_FEW_SAMPLES * line.is_noise)))
        heading = f"{format_size(line.size):>11} {line.share:4.0%}  {line.origin}"
        text += [f"{heading}  ({remarks})" if remarks else heading, *details(line)]
    return text + about_pages(line.kind for line in lines)
