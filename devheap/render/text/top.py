"""The table of `top` and `diff`. Plain lines, so that grep and a terminal's links both work."""

from collections.abc import Sequence
from typing import Any

from devheap.model.profile import Profile
from devheap.questions.grouping import BY_LABEL
from devheap.questions.top import Row, standard_error
from devheap.render.escaping import printable
from devheap.render.sources import SourceLine, Sources
from devheap.render.text.lines import TOO_FEW_SAMPLES, about_pages, details, line_of
from devheap.units import format_amount

_WITHIN_ERROR = "within its error"


def total_error(profile: Profile, view: str | None) -> int | None:
    return standard_error(
        profile.views[profile.choose_view(view)], range(len(profile.stacks)), None
    )


def view_name(profile: Profile, view: str | None) -> str | None:
    return (profile.choose_view(view) or view) if profile.unit == "bytes" else None


def as_json(profile: Profile, view: str | None, rows: Sequence[Row]) -> dict[str, Any]:
    return {
        "unit": profile.unit,
        "view": view_name(profile, view),
        "total": sum(profile.views[profile.choose_view(view)].values),
        "error": total_error(profile, view),
        "rows": list(map(_row_as_json, rows)),
    }


def _row_as_json(row: Row) -> dict[str, Any]:
    plain = ("function", "file", "line", "key", "self", "total", "error", "memory")
    caller = row.caller and {
        "function": row.caller.function_name or None,
        "file": row.caller.url or None,
        "line": row.caller.line,
        "share": row.caller_share,
    }
    return {**{name: getattr(row, name) for name in plain}, "count": row.blocks, "caller": caller}


def heading(profile: Profile, view: str | None, signed: bool = False) -> str:
    total = sum(profile.views[profile.choose_view(view)].values)
    text = f"{view_name(profile, view) or 'total'}: {_amount(total, profile, signed)}"
    if not (error := total_error(profile, view)):
        return text
    doubt = ", so it may be no change" if signed and abs(total) <= 2 * error else ""
    return f"{text} (standard error {format_amount(error, profile.unit)}{doubt})"


def _amount(value: int, profile: Profile, signed: bool) -> str:
    return ("+" if signed and value > 0 else "") + format_amount(value, profile.unit)


def as_text(
    profile: Profile, view: str | None, rows: Sequence[Row], by: str, signed: bool = False
) -> list[str]:
    if not rows:
        return [heading(profile, view, signed)]
    whole, origins = (
        sum(map(abs, profile.views[profile.choose_view(view)].values)),
        Sources(profile),
    )
    lines = [line_of(row, whole, origins) for row in rows]
    sign, doubt = ("+", _WITHIN_ERROR) if signed else ("", TOO_FEW_SAMPLES)
    columns = {
        "self": [f"{_amount(row.self, profile, signed):>11}" for row in rows],
        "%": [f"{line.share:.1%}" for line in lines],
        "error": [format_amount(row.error, profile.unit) if row.error else "" for row in rows],
        "blocks": ["" if row.blocks is None else f"{row.blocks:{sign},}" for row in rows],
        "total": [_amount(row.total, profile, signed) for row in rows],
        "memory": [line.kind for line in lines],
        title_of(by): [
            row_name(line.origin, row.key, by) + f"  ({doubt})" * (row.is_noise)
            for row, line in zip(rows, lines, strict=True)
        ],
    }
    titles, *aligned = align(columns, left=("memory",))
    text = [heading(profile, view, signed), "", titles]
    for first, line in zip(aligned, lines, strict=True):
        text += [first, *details(line)]
    return text + about_pages(line.kind for line in lines)


def title_of(by: str) -> str:
    if by.startswith(BY_LABEL):
        return printable(f"label {by.removeprefix(BY_LABEL)}")
    return by if by in ("file", "package") else "location"


def row_name(origin: SourceLine, key: str | None, by: str) -> str:
    if by == "package" or by.startswith(BY_LABEL):
        return printable(key or "(none)")
    return (origin.place or "(no file)") if by == "file" else str(origin)


def align(columns: dict[str, list[str]], left: Sequence[str] = ()) -> list[str]:
    """The titles, then the rows. Empty columns are left out, and the last is not padded."""
    *padded, last = ([title, *cells] for title, cells in columns.items() if any(cells))
    for cells in padded:
        width, pad = max(map(len, cells)), str.ljust if cells[0] in left else str.rjust
        cells[:] = [pad(cell, width) for cell in cells]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, last, strict=True)]
