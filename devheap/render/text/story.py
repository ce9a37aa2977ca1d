"""The story in words, for the terminal and the page."""

from devheap.model.history import size_at
from devheap.questions.spikes import iso_time
from devheap.questions.story import Story, Topic
from devheap.questions.top import TopRow
from devheap.render.escaping import explanation, printable
from devheap.render.sources import Sources
from devheap.render.text import leaks as leak_text
from devheap.render.text import rss, spikes, why
from devheap.render.text.lines import lines_of, render_lines
from devheap.units import format_amount, format_duration, format_size

_VIEW_NAMES = {"peak": "the peak", "live": "the live heap", "allocated": "all that was allocated"}
_ENDINGS = {
    "levelled": ", which has levelled off",
    "startup": ", at start-up",
    "spike": ", and was freed",
    "freed": ", and was freed",
}
_MOST_ROWS, _PLOT_WIDTH = 5, 60


def sentences_of(story: Story) -> list[str]:
    sources = Sources(story.whole.run, story.top.ended_ns, with_source=False)
    return [each for topic in story.topics for each in _about(topic, story, sources)]


def _about(topic: Topic, story: Story, sources: Sources) -> list[str]:
    leaks, events = story.leaks, story.spikes
    match topic:
        case "workers":
            return [f"{printable(story.unnamed_workers)}."]
        case "kills" if events:
            return spikes.about_kills(events, sources)
        case "spike" if events:
            return spikes.about_highest(events, sources)
        case "leak" | "cache" if leaks:
            first, *others = story.unbounded if topic == "leak" else story.filling
            name = leak_text.name_of(first, sources, leaks.by)
            if first.part:
                name = name[0].upper() + name[1:]
            start = "A cache is still filling: " * (topic == "cache")
            more = f" {len(others)} more line{'s grow' if others[1:] else ' grows'} too."
            return [f"{start}{name} {leak_text.predicate(first, leaks)}.{more * bool(others)}"]
        case "threads" if leaks:
            return leak_text.about_threads(leaks)
        case "variables" if story.why:
            return why.about_unused(story.why)
        case "waiting" if story.why:
            return [why.about_waiting(story.why.notable_waiting[0])]
        case "steady" if leaks:
            return [leak_text.verdict_of_run(leaks)]
        case "too-short":
            return ["The run was too short to tell whether anything keeps growing."]
        case "largest":
            return [_about_largest(story, sources)]
        case "difference":
            return _about_difference(story, sources)
        case "rss":
            return [f"{line}." for line in filter(None, [rss.summary_line(story.rss)])]
        case "filter":
            snapshot = " The snapshot's tables are of the whole process." * bool(story.why)
            return [f"All this counts only what passes {printable(story.filters)}.{snapshot}"]
    return []


def view_name(story: Story) -> str:
    if story.top.unit != "bytes":
        return "the time"
    if story.view == "peak" and story.processes > 1:
        return "the processes' peaks"
    return _VIEW_NAMES.get(story.view, "the memory")


def _about_largest(story: Story, sources: Sources) -> str:
    top = story.top
    for row in top.notable_rows[:1]:
        doubt = " That is too few samples to be sure." * row.is_noise
        amount = f"{format_amount(row.self, top.unit)} or {row.self / top.magnitude:.0%}"
        judged = story.verdict_on(row)
        ending = _ENDINGS.get(judged.verdict, "") if judged else ""
        if judged and judged.verdict == "levelled" and judged.remark:
            ending = ""
        elif judged and judged.verdict in ("levelled", "startup") and judged.live < row.self / 2:
            ending = ", and most of it is gone"
        whole = f"The largest part of {view_name(story)}"
        cause = explanation(row.file).strip("()") or sources.of(row)
        return f"{whole}, {amount}, comes from {cause}{ending}.{doubt}"
    return "This view holds no samples."


def _changes(story: Story) -> tuple[int, int]:
    """How much grew, and how much shrank."""
    top = story.top
    return (top.magnitude + top.total) // 2, (top.magnitude - top.total) // 2


def _about_difference(story: Story, sources: Sources) -> list[str]:
    top, (grew, shrank) = story.top, (format_amount(n, story.top.unit) for n in _changes(story))

    def change(size: int) -> str:
        return f"{'grew' if size > 0 else 'shrank'} by {format_amount(abs(size), top.unit)}"

    def about(row: TopRow) -> str:
        return f"{sources.of(row)} {change(row.self)}{', within its error' * row.is_noise}."

    name, doubt = view_name(story), ", which is within its error" * top.is_noise
    whole = f"{name[0].upper()}{name[1:]} {change(top.total) if top.total else 'did not change'}"
    heaviest = {row.self > 0: row for row in reversed(top.rows) if row.self}
    rows = sorted(heaviest.values(), key=lambda row: -abs(row.self))
    return [f"{whole}{doubt}: {grew} was gained, and {shrank} went.", *map(about, rows)]


def figures(story: Story) -> list[tuple[str, str]]:
    """The totals, each with its name."""
    whole, together = story.whole, " together" * (story.processes > 1 and bool(story.total))
    totals: dict[str, int | None] = {name: sum(view.values) for name, view in whole.views.items()}
    if story.is_difference:
        totals = dict(zip(("grew", "shrank"), _changes(story), strict=True))
    elif "peak" in totals:
        totals["peak"] = story.peak
    names = {"peak": f"peak{together}", "live": "live at the end", "allocated": "allocated in all"}
    shown = [
        (names.get(k, k or "total"), format_amount(n or 0, whole.unit)) for k, n in totals.items()
    ]
    if story.processes == 1 and whole.run.peak_rss and not story.filters:
        shown.append(
            ("peak RSS", format_size(max(whole.run.peak_rss, story.rss.rss if story.rss else 0)))
        )
    return shown


def facts(story: Story) -> list[str]:
    """When, for how long, and how it was measured."""
    whole, words = story.whole, []
    if time := story.time or iso_time(whole.start_ns):
        words.append(spikes.clock(time).removeprefix(" at "))
    if seconds := story.total.seconds[-1] if story.total else (whole.duration_ns or 0) / 1e9:
        words.append(format_duration(seconds))
    words += [f"{story.processes} processes"] * (story.processes > 1)
    words += [f"only {printable(story.filters)}"] * bool(story.filters)
    if whole.unit == "bytes" and (interval := whole.run.interval or 0) > 1:
        words.append(f"estimated from a sample every {format_size(interval)}")
    return words


def about_snapshot(story: Story) -> list[str]:
    """If the story is about a peak that the snapshot missed."""
    return (
        why.about_moment(story.why, "S.heapsnapshot") if story.why and not story.unbounded else []
    )


def _plot(story: Story) -> list[str]:
    if not (total := story.total):
        return []
    step = total.seconds[-1] / _PLOT_WIDTH
    tops = [size_at(total.seconds, total.live, step * (at + 0.5)) for at in range(_PLOT_WIDTH)]
    for second, size in zip(total.seconds, total.live, strict=True):
        at = min(_PLOT_WIDTH - 1, int(second / step))
        tops[at] = max(tops[at], size)
    return [f"  {leak_text.sparkline(tops, _PLOT_WIDTH)}  the live heap over time"]


def story_as_text(story: Story, with_source: bool = True) -> list[str]:
    sources = Sources(story.whole.run, story.top.ended_ns, with_source)
    text = [*story.sentences, "", f"{printable(story.title)}: {', '.join(facts(story))}"]
    text += [f"  {', '.join(f'{name} {size}' for name, size in figures(story))}", *_plot(story)]
    if (leaks := story.leaks) and leaks.growing:
        text += ["", "Growing:"]
        for row in leaks.growing[:_MOST_ROWS]:
            name = leak_text.name_of(row, sources, leaks.by)
            text.append(f"  +{leak_text.growth(row, leaks)}  {name}")
            text += leak_text.details(row, sources, leaks.processes)
        text += [f"  and {len(leaks.growing) - _MOST_ROWS:,} more"] * bool(
            leaks.growing[_MOST_ROWS:]
        )
    if story.spikes and story.spikes.spikes:
        text += ["", "Spikes:"]
        for spike in story.spikes.spikes[:_MOST_ROWS]:
            text.append(f"  {spike.number}. {spikes.heading(spike)}: {sources.of(spike.rows[0])}")
    if story.why and story.why.variables and story.why.moment != "end":
        text += ["", "Variables:", *why.variables_as_text(story.why)[-1]]
    text += ["", *late] if (late := about_snapshot(story)) else []
    rows = (
        [row for row in story.top.rows if row.self]
        if story.is_difference
        else story.top.notable_rows
    )
    if lines := lines_of(story.top, rows[:_MOST_ROWS], with_source):
        title = "Largest changes" if story.is_difference else "Heaviest lines"
        text += ["", f"{title} of {view_name(story)}:", *render_lines(lines)]
    return text
