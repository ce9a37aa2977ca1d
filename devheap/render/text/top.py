"""The table of `top` and `diff`. Plain lines, so that grep and a terminal's links both work."""

from collections.abc import Sequence

from devheap.questions.diff import Diff
from devheap.questions.grouping import BY_LABEL
from devheap.questions.top import Top, Totals
from devheap.render.escaping import printable
from devheap.render.sources import SourceLine
from devheap.render.text.lines import TOO_FEW_SAMPLES, about_pages, details, lines_of
from devheap.units import format_amount, format_size

_WITHIN_ERROR = "within its error"


def heading(totals: Totals) -> str:
    text = f"{totals.view or 'total'}: {_amount(totals.total, totals)}"
    if not totals.error:
        return text
    doubt = ", so it may be no change" * (isinstance(totals, Diff) and totals.is_noise)
    return f"{text} (standard error {format_amount(totals.error, totals.unit)}{doubt})"


def _amount(value: int, totals: Totals) -> str:
    return "+" * (isinstance(totals, Diff) and value > 0) + format_amount(value, totals.unit)


def top_as_text(top: Top) -> list[str]:
    if not (rows := top.rows):
        return [heading(top)]
    lines = lines_of(top, rows)
    sign, doubt = ("+", _WITHIN_ERROR) if isinstance(top, Diff) else ("", TOO_FEW_SAMPLES)
    columns = {
        "self": [f"{_amount(row.self, top):>11}" for row in rows],
        "%": [f"{line.share:.1%}" for line in lines],
        "error": [format_amount(row.error, top.unit) if row.error else "" for row in rows],
        "blocks": ["" if row.count is None else f"{row.count:{sign},}" for row in rows],
        "total": [_amount(row.total, top) for row in rows],
        "memory": [line.kind for line in lines],
        title_of(top.by): [
            row_name(line.origin, row.key, top.by) + f"  ({doubt})" * (row.is_noise)
            for row, line in zip(rows, lines, strict=True)
        ],
    }
    titles, *aligned = align(columns, left=("memory",))
    text = [heading(top), "", titles]
    for first, line in zip(aligned, lines, strict=True):
        text += [first, *details(line)]
    return text + about_pages(line.kind for line in lines)


def about_limit(diff: Diff) -> list[str]:
    grown, limit = format_size(diff.total), format_size(diff.fail_above or 0)
    close = (
        f"with a standard error of {format_size(diff.error or 0)}, another run may fall on the "
        "other side of the limit; record with a smaller --interval"
    )
    failure = f"the total grew by {grown}, above the limit of {limit}"
    return [failure] * diff.failed + [close] * diff.is_close_to_limit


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
