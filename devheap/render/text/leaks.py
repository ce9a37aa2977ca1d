"""The answer of `leaks` in words, for the terminal and the page."""

from collections.abc import Sequence

from devheap.questions.leaks.answer import Leaks
from devheap.questions.leaks.rows import LeakRow
from devheap.questions.why.paths import path_text
from devheap.render.escaping import BARS, printable
from devheap.render.sources import SourceLine, Sources
from devheap.render.text.lines import INDENT, about_pages, kind_name
from devheap.render.text.top import align, row_name, title_of
from devheap.units import format_duration, format_size

_MAY_BE_A_CACHE = "A cache that has not filled yet looks like a leak"
_MAY_BE_GARBAGE = ", and so does garbage that no collection has reached"
_HOLDINGS = {
    "held": "held as {path}",
    "leaked": "leaked: nothing reaches it, and no collection will free it",
    "partial": "its largest holder, {path}, has only {retained} of it",
    "unowned": "no object in the snapshot refers to it: C code holds it, or has leaked it",
    "absent": "the snapshot has nothing from this line: it is C code, or ran in another process",
}


def per_hour(rate: float | None) -> str:
    return "" if rate is None else f"{'+' * (rate > 0)}{format_size(rate * 3600)}"


def sparkline(sizes: Sequence[float], width: int = 16) -> str:
    """Scaled from zero to the row's highest."""
    top, last = max(sizes) or 1, len(sizes) - 1
    shown = (sizes[round(at * last / (width - 1))] for at in range(width))
    return "".join(BARS[round(size / top * (len(BARS) - 1))] for size in shown)


def under(row: LeakRow) -> str:
    """Such as `under route POST /orders`."""
    parts = (
        f"{f'{each.share:.0%} ' if each.share < 0.95 else ''}under {key} {each.value}"
        for key, each in row.labels.items()
    )
    return printable(", ".join(parts))


def holding(row: LeakRow) -> str:
    if not row.holding:
        return ""
    kind, steps, retained = row.holding
    text = _HOLDINGS[kind].format(path=path_text(steps), retained=format_size(retained))
    bound = "" if row.bound is None else f", which keeps at most {row.bound:,} items"
    return printable(text + bound)


def remark(row: LeakRow) -> str:
    return {
        "freed": f"it held {format_size(row.held)}, and was freed as the program ended",
        "garbage": "it is garbage, which the next collection frees",
        "doubles": "it doubles now and then, as the table of a dict or set does",
        "unsure": "it rose near the end, too briefly or unevenly to tell; run for longer",
    }.get(row.remark or "", "")


def predicate(row: LeakRow) -> str:
    """What follows a growing row's name in the one sentence that sums it up."""
    pace = f"grows by {format_size(row.rate * 3600)} an hour" if row.rate else "keeps growing"
    return ", ".join(filter(None, (pace, under(row), holding(row) if row.holder else "")))


def verdict_of_run(leaks: Leaks) -> str:
    run = f"{format_duration(leaks.seconds)}" if leaks.seconds else "these dumps"
    run += f" of {leaks.processes} processes" * (leaks.processes > 1)
    count = len(leaks.growing)
    rows = "Nothing" if not count else "1 row" if count == 1 else f"{count} rows"
    return f"{rows} kept growing in {run}."


def caveats(leaks: Leaks) -> list[str]:
    lines = [f"Note: {note}." for note in leaks.notes]
    if not leaks.growing:
        if least := leaks.least_visible_growth:
            lines.append(f"Growth below about {format_size(least)} in a row can go unseen.")
        return lines
    if leaks.is_short:
        lines.append("Hourly rates are extrapolated from a short run.")
    may_be_garbage = any(not row.holding for row in leaks.growing)
    return [*lines, f"{_MAY_BE_A_CACHE}{_MAY_BE_GARBAGE * may_be_garbage}."]


def leaks_as_text(leaks: Leaks) -> list[str]:
    rows, by = leaks.rows, leaks.by
    places = list(map(Sources(leaks.run, leaks.ended_ns).of, rows))
    names = [row_name(place, row.key, by) for place, row in zip(places, rows, strict=True)]
    text = [verdict_of_run(leaks)]
    if not rows:
        return text
    if leaks.growing:
        text.append(f"{names[0]} {predicate(rows[0])}.")
    columns = {
        "verdict": [str(row.verdict) for row in rows],
        "live": [format_size(row.live) for row in rows],
        "an hour": ["about 0" if row.is_rate_noise else per_hour(row.rate) for row in rows],
        "error": [format_size(row.error * 3600) if row.error else "" for row in rows],
        "history": [sparkline(row.history) for row in rows],
        title_of(by): names,
    }
    titles, *aligned = align(columns, left=("verdict", "history"))
    text += ["", titles]
    for first, row, place in zip(aligned, rows, places, strict=True):
        text += [first, *details(row, place, leaks.processes)]
    return text + about_pages(kind_name(row.memory) for row in rows)


def details(row: LeakRow, place: SourceLine, processes: int) -> list[str]:
    lines = [INDENT + place.source] if place.source else []
    return lines + [INDENT[2:] + each for each in remarks(row, processes)]


def remarks(row: LeakRow, processes: int) -> list[str]:
    is_shared = row.verdict == "growing" and processes > 1
    spread = f"in {row.processes} of {processes} processes" if is_shared else ""
    kind = kind_name(row.memory)
    kind = f"{kind} memory" if kind not in ("", "python") else ""
    first = ", ".join(filter(None, (kind, under(row), spread)))
    return list(filter(None, (first, holding(row), remark(row))))
