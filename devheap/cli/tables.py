"""Writing results to standard output, whatever its encoding."""

import sys
from collections.abc import Sequence
from typing import Any

from devheap.cli.progress import showing_progress
from devheap.formats.devtools.encoding import dumps
from devheap.model.profile import Profile
from devheap.questions.top import heaviest_rows
from devheap.render.escaping import for_encoding
from devheap.render.text import top as table


def print_json(document: dict[str, Any]) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(dumps(document) + b"\n")


def print_lines(lines: Sequence[str]) -> None:
    sys.stdout.write(for_encoding("\n".join(lines) + "\n", sys.stdout.encoding or "utf-8"))


def print_rows(
    profile: Profile, view: str | None, by: str, limit: int, *, as_json: bool, signed: bool = False
) -> None:
    with showing_progress("adding up rows"):
        rows = heaviest_rows(profile, view, by, limit)
    if as_json:
        print_json(table.as_json(profile, view, rows))
    else:
        print_lines(table.as_text(profile, view, rows, by, signed))
