"""Rows of a profile, for people and as JSON. Plain lines, so that grep and links both work."""

import sys
from collections.abc import Sequence
from typing import Any

from devheap.cli.progress import showing_progress
from devheap.devtools.encoding import dumps
from devheap.model.profile import Profile
from devheap.model.rows import Grouping, Row, heaviest_rows
from devheap.report.text import explanation, location, printable
from devheap.units import format_amount

_WIDEST_PADDED_NAME = 44


def print_json(document: dict[str, Any]) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(dumps(document) + b"\n")


def print_rows(
    profile: Profile,
    view: str | None,
    by: Grouping,
    limit: int,
    *,
    as_json: bool,
    signed: bool = False,
) -> None:
    chosen = profile.choose_view(view)
    label = (chosen or view) if profile.unit == "bytes" else None
    values = profile.views[chosen].values
    with showing_progress("adding up rows"):
        rows = heaviest_rows(profile, view, by, limit)
    if as_json:
        fields = ("function", "file", "line", "self", "total")
        listed = [{name: getattr(row, name) for name in fields} for row in rows]
        print_json({"unit": profile.unit, "view": label, "total": sum(values), "rows": listed})
        return

    def amount(value: int) -> str:
        return ("+" if signed and value > 0 else "") + format_amount(value, profile.unit)

    lines = [f"{label or 'total'}: {amount(sum(values))}"]
    if rows:
        whole = sum(map(abs, values))
        numbers = [
            f"{amount(row.self):>11} {abs(row.self) / whole:6.1%} {amount(row.total):>11}"
            for row in rows
        ]
        lines += ["", *_table(rows, numbers, by)]
    print_lines(lines)


def print_lines(lines: Sequence[str]) -> None:
    text = "\n".join(lines) + "\n"
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, errors="backslashreplace").decode(encoding))


def _table(rows: Sequence[Row], numbers: Sequence[str], by: Grouping) -> list[str]:
    heading = f"{'self':>11} {'%':>6} {'total':>11}"
    names = [printable(row.function or "(anonymous)") for row in rows]
    width = min(_WIDEST_PADDED_NAME, max(len("function"), *map(len, names)))
    lines = [f"{heading}  file" if by == "file" else f"{heading}  {'function':{width}}  location"]
    for row, name, amounts in zip(rows, names, numbers, strict=True):
        place = location(row.file, row.line)
        what = (place or "(no file)") if by == "file" else f"{name:{width}}  {place}"
        lines.append(f"{amounts}  {what} {explanation(row.file)}".rstrip())
        if caller := row.caller:
            origin = f"{printable(caller.function_name)} {location(caller.url, caller.line)}"
            lines.append(f"{'':{len(heading)}}    called from {origin.strip()}")
    return lines
