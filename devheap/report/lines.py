"""The few heaviest lines of a profile, with their source text."""

import linecache
import os
from typing import NamedTuple

from devheap.model.profile import Profile
from devheap.model.rows import heaviest_rows
from devheap.report.text import explanation, location, printable
from devheap.units import format_size

_LONGEST_SOURCE = 100
_SMALLEST_SHARE = 0.005


class Origin(NamedTuple):
    """A place in the source, safe to print."""

    function: str
    place: str
    source: str

    def __str__(self) -> str:
        return f"{self.place} in {self.function}" if self.place else self.function


class HeavyLine(NamedTuple):
    size: int
    share: float
    origin: Origin
    caller: Origin | None
    """The user's own line, where `origin` lies in a library."""


def heavy_lines(profile: Profile, view: str, limit: int = 5) -> list[HeavyLine]:
    total = sum(profile.views[view].values)
    lines: list[HeavyLine] = []
    for row in heaviest_rows(profile, view, limit=limit):
        if row.self > (total * _SMALLEST_SHARE if lines else 0):
            origin = _origin(profile, row.function, row.file, row.line)
            frame = row.caller
            caller = frame and _origin(profile, frame.function_name, frame.url, frame.line)
            lines.append(HeavyLine(row.self, row.self / total, origin, caller))
    return lines


def _origin(profile: Profile, function: str | None, file: str | None, line: int | None) -> Origin:
    command = profile.facts.get("command", [])
    if file == "<string>" and line and "-c" in command[:-1]:
        source = "".join(command[command.index("-c") + 1].splitlines()[line - 1 : line])
    elif file and line and (os.path.isfile(file) or file in linecache.cache):
        source = linecache.getline(file, line)
    else:
        source = explanation(file)
    source = printable(source.strip().expandtabs())
    if len(source) > _LONGEST_SOURCE:
        source = source[: _LONGEST_SOURCE - 3] + "..."
    libraries = sorted(profile.facts.get("library_paths", ()), key=len, reverse=True)
    for library in libraries:
        file = file and file.removeprefix(os.path.join(library, ""))
    return Origin(printable(function or ""), location(file, line), source)


def render_lines(lines: list[HeavyLine]) -> list[str]:
    text = []
    indent = " " * 20
    for line in lines:
        text.append(f"{format_size(line.size):>11} {line.share:4.0%}  {line.origin}")
        text += [indent + line.origin.source] if line.origin.source else []
        if line.caller:
            text.append(f"{indent[2:]}called from {line.caller}")
            text += [indent + line.caller.source] if line.caller.source else []
    return text
