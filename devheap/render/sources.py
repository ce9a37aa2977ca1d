"""Prints a place in the source as a short path and the text of its line."""

import linecache
import os
from typing import NamedTuple

from devheap.model.ownership import ownership_of
from devheap.model.run import RunInfo
from devheap.model.source_lines import without_strings
from devheap.questions.answer import Place
from devheap.render.escaping import explanation, location, printable

_LONGEST_SOURCE = 100
_LARGEST_FILE = 2**22
_CLOCK_SLACK_NS = 2 * 10**9
# A profile can name any file, and our output may be shared, so quote only source code.
_SOURCE_ENDINGS = (
    *(".py", ".pyw", ".pyx", ".pxd", ".js", ".mjs", ".cjs", ".ts", ".go", ".rs"),
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hpp"),
)


class SourceLine(NamedTuple):
    """A place in the source, safe to print."""

    function: str
    place: str
    source: str

    def __str__(self) -> str:
        return " in ".join(filter(None, (self.place, self.function))) or "(anonymous)"


class Sources:
    def __init__(self, run: RunInfo, ended_ns: int | None, with_source: bool = True) -> None:
        self._command, self._ended_ns, self._with_source = run.command, ended_ns, with_source
        self._ownership, self._lines = ownership_of(run), run.source_lines
        self._is_quotable: dict[str, bool] = {}

    def of(self, place: Place) -> SourceLine:
        function, file, line = place.function, place.file, place.line
        source = self._source(file, line)
        then = self._lines.get(file or "", {}).get(str(line)) if self._with_source else None
        if place.old_source is not None:
            function, source = f"{function} (old version)", place.old_source * self._with_source
        elif then and then != without_strings(source):
            source = then
        source = printable((source or explanation(file)).strip().expandtabs())
        if len(source) > _LONGEST_SOURCE:
            source = source[: _LONGEST_SOURCE - 3] + "..."
        short = file and (self._ownership.inside_library(file) or file)
        return SourceLine(printable(function or ""), location(short, line), source)

    def _source(self, file: str | None, line: int | None) -> str:
        if not (file and line and self._with_source):
            return ""
        command = self._command
        if file == "<string>" and "-c" in command[:-1]:
            return "".join(command[command.index("-c") + 1].splitlines()[line - 1 : line])
        if file not in self._is_quotable:
            self._is_quotable[file] = self._may_quote(file)
        return linecache.getline(file, line) if self._is_quotable[file] else ""

    def _may_quote(self, file: str) -> bool:
        if not os.path.isfile(file):
            return file in linecache.cache  # Such as a notebook's cell.
        if not file.endswith(_SOURCE_ENDINGS) and not _is_script(file):
            return False
        # In a file that was edited after the run, the number may now mean another line.
        status, ended = os.stat(file), self._ended_ns
        is_edited = ended and status.st_mtime_ns > ended + _CLOCK_SLACK_NS
        return status.st_size <= _LARGEST_FILE and not is_edited


def _is_script(file: str) -> bool:
    first = os.path.getsize(file) <= _LARGEST_FILE and linecache.getline(file, 1)
    return bool(first and first.startswith("#!") and "python" in first)
