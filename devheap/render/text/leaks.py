"""The answer of `leaks` in words, for the terminal and the page."""

from collections.abc import Sequence
from dataclasses import replace

from devheap.questions.leaks.answer import Leaks
from devheap.questions.leaks.rows import LeakRow
from devheap.questions.spikes import Spikes
from devheap.render.escaping import BARS, printable
from devheap.render.sources import Sources
from devheap.render.text.holding import holding, holding_in_full
from devheap.render.text.lines import INDENT, about_pages, kind_name
from devheap.render.text.rss import pinned_by
from devheap.render.text.spikes import about_highest
from devheap.render.text.top import align, row_name, title_of
from devheap.units import format_duration, format_size

_MOST_PIDS = 4
_NOTABLE_SHARE = 0.25
_PARTS = {
    "free": "free memory inside an allocator",
    "files": "RSS of mapped files",
    "stacks": "RSS of threads' stacks",
    "copied": "RSS copied from the parent process",
    "devheap": "RSS of the profiler's own tables",
}
_MAY_BE_A_CACHE = "A cache that has not filled yet looks like a leak"
_MAY_BE_GARBAGE = ", and so does garbage that no collection has reached"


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


def remark(row: LeakRow) -> str:
    held = format_size(row.held)
    if row.verdict == "spike":
        return f"it took {held} in a spike, and freed it" if row.remark else "it was killed in this"
    when = " as the program ended" * (row.verdict == "growing")
    return {
        "freed": f"it held {held}, and was freed{when}",
        "garbage": "it is garbage, which the next collection frees",
        "uncollected": "it rose, but may be garbage: no full collection has run meanwhile",
        "doubles": "it doubles now and then, as the table of a dict or set does",
        "unsure": "it rose near the end, too briefly or unevenly to tell; run for longer",
    }.get(row.remark or "", "")


def per_entry(row: LeakRow) -> str:
    """Such as `4.9 KiB for each request`."""
    if not row.per:
        return ""
    key = row.per.label.partition("=")[0]
    what = {"route": "request", "task": "task"}.get(key, f"block labelled {printable(key)}")
    return f"{format_size(row.per.bytes)} for each {what}"


def growth(row: LeakRow, leaks: Leaks) -> str:
    """By the hour only if the run was long enough."""
    if row.rate and not leaks.is_short:
        return f"{format_size(row.rate * 3600)} an hour"
    seconds = min(row.growth_seconds or 0, leaks.seconds or 0)
    return format_size(row.grown or 0) + (f" in {format_duration(seconds)}" if seconds else "")


def where(row: LeakRow, processes: int) -> str:
    """Such as `in process 4711`."""
    if row.verdict != "growing" or processes == 1:
        return ""
    if len(row.pids) == row.processes == 1:
        return f"in process {row.pids[0]}"
    pids = ", ".join(map(str, row.pids[:_MOST_PIDS])) + ", ..." * (len(row.pids) > _MOST_PIDS)
    return f"in {row.processes} of {processes} processes" + f" ({pids})" * bool(pids)


def name_of(row: LeakRow, sources: Sources, by: str) -> str:
    if row.part:
        return _PARTS.get(row.part, "RSS outside the heap")
    return row_name(sources.of(row), row.key, by)


def predicate(row: LeakRow, leaks: Leaks) -> str:
    """What follows a growing row's name in the one sentence that sums it up."""
    pace = f"{'grew' if leaks.is_short or not row.rate else 'grows'} by {growth(row, leaks)}"
    parts = where(row, leaks.processes), per_entry(row), under(row), row.holder and holding(row)
    return ", ".join(each for each in (pace, *parts) if each)


def verdict_of_run(leaks: Leaks) -> str:
    run = f"{format_duration(leaks.seconds)}" if leaks.seconds else "these dumps"
    run += f" of {leaks.processes} processes" * (leaks.processes > 1)
    count = len(leaks.growing)
    rows = "Nothing" if not count else "1 row" if count == 1 else f"{count} rows"
    doubts = []
    if size := leaks.uncollected:
        doubts.append(f"; a rise of {format_size(size)} may be garbage, as a snapshot would tell")
    size = sum(row.live for row in leaks.every_row if row.remark == "unsure")
    if size > _NOTABLE_SHARE * sum(row.live for row in leaks.every_row):
        doubts.append(f"; {format_size(size)} rose too late to tell, so run it for longer")
    return f"{rows} kept growing in {run}{''.join(doubts)}."


def about_threads(leaks: Leaks) -> list[str]:
    if not (threads := leaks.threads) or not threads.growing:
        return []
    which = f" in process {threads.pid}" * (leaks.processes > 1)
    return [
        f"The number of threads keeps growing{which}: from {threads.first:,} to {threads.last:,}."
    ]


def caveats(leaks: Leaks) -> list[str]:
    lines = [f"Note: {note}." for note in leaks.notes]
    if not leaks.growing:
        if least := leaks.least_visible_growth:
            lines.append(f"Growth below about {format_size(least)} in a row can go unseen.")
        return lines
    may_be_garbage = any(not row.holding for row in leaks.growing)
    may_be_cache = any(not row.part and row.bound is None for row in leaks.growing)
    return lines + [f"{_MAY_BE_A_CACHE}{_MAY_BE_GARBAGE * may_be_garbage}."] * may_be_cache


def about_spikes(leaks: Leaks) -> list[str]:
    events = leaks.events
    lines = about_highest(events) if isinstance(events, Spikes) else []
    return [f"{line} See `devheap spikes`." for line in lines]


def about_limit(leaks: Leaks) -> list[str]:
    limit = format_size(leaks.fail_above or 0)
    failure = f"the growing rows gained {format_size(leaks.grown)}, above the limit of {limit}"
    return [
        f"the limit of {limit} could not be checked" if leaks.obstacle else failure
    ] * leaks.failed


def _rate_columns(rows: list[LeakRow], leaks: Leaks) -> dict[str, list[str]]:
    if leaks.is_short:
        errors = (row.error and (row.growth_seconds or 0) * row.error for row in rows)
        return {
            "growth": [f"+{growth(row, leaks)}" if row.grown else "" for row in rows],
            "error": [format_size(error) if error else "" for error in errors],
        }
    return {
        "an hour": ["about 0" if row.is_rate_noise else per_hour(row.rate) for row in rows],
        "error": [format_size(row.error * 3600) if row.error else "" for row in rows],
    }


def _with_startup_folded(leaks: Leaks) -> tuple[list[LeakRow], int]:
    """The rows to show, and the number of those that the last one stands for."""
    startup = [row for row in leaks.every_row if row.verdict == "startup"]
    if not (leaks.folds_startup and startup[1:]):
        return leaks.rows, 0
    folded = replace(
        startup[0],
        live=sum(row.live for row in startup),
        history=list(map(sum, zip(*(row.history for row in startup), strict=True))),
        rate=0,
        error=None,
    )
    return [*(row for row in leaks.rows if row.verdict != "startup"), folded], len(startup)


def leaks_as_text(leaks: Leaks) -> list[str]:
    (rows, folded), sources = _with_startup_folded(leaks), Sources(leaks.run, leaks.ended_ns)
    names = [name_of(row, sources, leaks.by) for row in rows]
    under_each = [details(row, sources, leaks.processes) for row in rows]
    if folded:
        names[-1], under_each[-1] = f"{folded:,} rows, which --startup lists", []
    text = [verdict_of_run(leaks)]
    if leaks.growing:
        text.append(f"{names[0]} {predicate(rows[0], leaks)}.")
    text += about_threads(leaks) + about_spikes(leaks)
    if not rows:
        return text
    columns = {
        "verdict": [str(row.verdict) for row in rows],
        "live": [format_size(row.live) for row in rows],
        **_rate_columns(rows, leaks),
        "history": [sparkline(row.history) for row in rows],
        title_of(leaks.by): names,
    }
    titles, *aligned = align(columns, left=("verdict", "history"))
    text += ["", titles]
    for first, more in zip(aligned, under_each, strict=True):
        text += [first, *more]
    return text + about_pages(kind_name(row.memory) for row in rows)


def details(row: LeakRow, sources: Sources, processes: int) -> list[str]:
    lines = [INDENT + source] if (source := sources.of(row).source) else []
    return lines + [INDENT[2:] + each for each in remarks(row, sources, processes)]


def remarks(row: LeakRow, sources: Sources, processes: int) -> list[str]:
    kind = kind_name(row.memory)
    kind = f"{kind} memory" if kind not in ("", "python") else ""
    first = ", ".join(filter(None, (kind, per_entry(row), under(row), where(row, processes))))
    part = pinned_by(row.survivors, sources) or "`devheap rss` tells more" * bool(row.part)
    return list(filter(None, (first, *holding_in_full(row, sources), remark(row), part)))
