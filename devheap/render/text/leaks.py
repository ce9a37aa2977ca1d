"""Findings for the terminal, and as JSON."""

from typing import Any

from devheap.questions.leaks.findings import Finding, Findings
from devheap.render.escaping import BARS, printable
from devheap.render.sources import SourceLine, Sources
from devheap.render.text.lines import INDENT, about_pages, kind_name
from devheap.render.text.top import align, row_name, title_of
from devheap.units import format_duration, format_size

_MAY_BE_A_CACHE = "A cache that has not filled yet looks like a leak"
_MAY_BE_GARBAGE = ", and so does garbage that no collection has reached"
_SHORT_RUN = 60


def as_json(findings: Findings, rows: list[Finding]) -> dict[str, Any]:
    notes = [findings.obstacle] if findings.obstacle else findings.notes
    return {
        "seconds": findings.seconds,
        "processes": findings.processes,
        "notes": notes,
        "rows": list(map(_row_as_json, rows)),
    }


def _row_as_json(row: Finding) -> dict[str, Any]:
    plain = ("verdict", "live", "rate", "error", "holder", "bound", "memory")
    return {
        **{name: value or None for name, value in row.row._asdict().items()},
        **{name: getattr(row, name) for name in plain},
        "remark": row.remark or None,
        "labels": {key: {"value": value, "share": share} for key, value, share in row.labels},
        "history": list(map(round, row.plot)),
    }


def per_hour(rate: float | None) -> str:
    return "" if rate is None else f"{'+' * (rate > 0)}{format_size(rate * 3600)}"


def sparkline(sizes: list[float], width: int = 16) -> str:
    """From nothing to the row's own highest."""
    top, last = max(sizes) or 1, len(sizes) - 1
    shown = (sizes[round(at * last / (width - 1))] for at in range(width))
    return "".join(BARS[round(size / top * (len(BARS) - 1))] for size in shown)


def origin_of(row: Finding, origins: Sources) -> SourceLine:
    return origins.of(row.row.function, row.row.file, row.row.line)


def under(row: Finding) -> str:
    """Such as `under route POST /orders`."""
    parts = (
        f"{f'{share:.0%} ' if share < 0.95 else ''}under {key} {value}"
        for key, value, share in row.labels
    )
    return printable(", ".join(parts))


def holding(row: Finding) -> str:
    bound = "" if row.bound is None else f", which keeps at most {row.bound:,} items"
    return printable(row.holding + bound)


def remark(row: Finding) -> str:
    return {
        "freed": f"it held {format_size(row.held)}, and was freed as the program ended",
        "garbage": "it is garbage, which the next collection frees",
        "doubles": "it doubles now and then, as the table of a dict or set does",
        "unsure": "it rose near the end, too briefly or unevenly to tell; run for longer",
    }.get(row.remark, "")


def predicate(row: Finding) -> str:
    """What follows a growing row's name in the one sentence that sums it up."""
    pace = f"grows by {format_size(row.rate * 3600)} an hour" if row.rate else "keeps growing"
    return ", ".join(filter(None, (pace, under(row), holding(row) if row.holder else "")))


def verdict_of_run(findings: Findings) -> str:
    run = f"{format_duration(findings.seconds)}" if findings.seconds else "these dumps"
    run += f" of {findings.processes} processes" * (findings.processes > 1)
    count = len(findings.growing)
    rows = "Nothing" if not count else "1 row" if count == 1 else f"{count} rows"
    return f"{rows} kept growing in {run}."


def caveats(findings: Findings, interval: float | None) -> list[str]:
    lines = [f"Note: {note}." for note in findings.notes]
    if not findings.growing:
        unseen = f"Growth below about {format_size(16 * (interval or 0))} in a row can go unseen."
        return lines + [unseen] * bool(interval and interval > 4096)
    if findings.seconds and findings.seconds < _SHORT_RUN:
        lines.append("The hourly rates carry on the pace of a short run.")
    may_be_garbage = any(not row.holding for row in findings.growing)
    return [*lines, f"{_MAY_BE_A_CACHE}{_MAY_BE_GARBAGE * may_be_garbage}."]


def as_text(findings: Findings, rows: list[Finding], origins: Sources, by: str) -> list[str]:
    places = [origin_of(row, origins) for row in rows]
    names = [row_name(place, row.row.key, by) for place, row in zip(places, rows, strict=True)]
    text = [verdict_of_run(findings)]
    if not rows:
        return text
    if findings.growing:
        text.append(f"{names[0]} {predicate(rows[0])}.")
    columns = {
        "verdict": [str(row.verdict) for row in rows],
        "live": [format_size(row.live) for row in rows],
        "an hour": list(map(_rate_cell, rows)),
        "error": [format_size(row.error * 3600) if row.error else "" for row in rows],
        "history": [sparkline(row.plot) for row in rows],
        title_of(by): names,
    }
    titles, *aligned = align(columns, left=("verdict", "history"))
    text += ["", titles]
    for first, row, place in zip(aligned, rows, places, strict=True):
        text += [first, *details(row, place, findings.processes)]
    return text + about_pages(kind_name(row.memory) for row in rows)


def _rate_cell(row: Finding) -> str:
    is_noise = row.verdict != "growing" and abs(row.rate or 0) <= 2 * (row.error or 0)
    return "about 0" if is_noise and row.rate is not None else per_hour(row.rate)


def details(row: Finding, place: SourceLine, processes: int) -> list[str]:
    lines = [INDENT + place.source] if place.source else []
    return lines + [INDENT[2:] + each for each in remarks(row, processes)]


def remarks(row: Finding, processes: int) -> list[str]:
    is_shared = row.verdict == "growing" and processes > 1
    spread = f"in {row.processes} of {processes} processes" if is_shared else ""
    kind = kind_name(row.memory)
    kind = f"{kind} memory" if kind not in ("", "python") else ""
    first = ", ".join(filter(None, (kind, under(row), spread)))
    return list(filter(None, (first, holding(row), remark(row))))
