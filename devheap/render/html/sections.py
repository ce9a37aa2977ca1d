"""The parts of the page that need no script. Each is None if there is nothing to show."""

from collections.abc import Iterable
from dataclasses import replace

from devheap.model.notes import code_of
from devheap.questions.leaks.rows import LeakRow
from devheap.questions.story import Story
from devheap.questions.why.paths import without_keys
from devheap.render.html import charts
from devheap.render.html.markup import Content, Html, tag
from devheap.render.sources import SourceLine, Sources
from devheap.render.text import leaks as text
from devheap.render.text import rss, why
from devheap.units import format_amount, format_duration, format_size

_IN_THE_FLAME_GRAPH = ("python", "native")
_VIEW_NAMES = {"peak": "the peak", "live": "the live heap", "allocated": "all that was allocated"}
_TILES = {"peak": "peak", "live": "live at the end", "allocated": "allocated in all"}


def section(name: str, title: str, *content: Content) -> Html:
    return tag("section", tag("h2", title), content, id=name)


def answer(story: Story, sources: Sources) -> Html:
    sentences = [*_about_growth(story, sources), *_about_heaviest(story, sources)]
    if len(story.processes) == 1 and (beyond_the_heap := rss.summary_line(story.rss)):
        sentences.append(f"{beyond_the_heap}.")
    return tag(
        "section",
        (tag("p", sentence) for sentence in sentences),
        tag("dl.tiles", (tag("div", tag("dt", k), tag("dd", v)) for k, v in _figures(story))),
        id="answer",
    )


def _about_growth(story: Story, sources: Sources) -> list[Content]:
    leaks = story.leaks
    if not leaks or leaks.obstacle:
        is_short = leaks and code_of(leaks.obstacle) == "too-short"
        return ["The run was too short to tell whether anything keeps growing."] * bool(is_short)
    if not leaks.growing:
        return [tag("strong", text.verdict_of_run(leaks))]
    first, *others = leaks.growing
    sentence = [tag("code", str(sources.of(first))), " ", text.predicate(first, leaks), "."]
    more = f" {len(others)} more line{'s grow' if others[1:] else ' grows'} too." if others else ""
    return [[tag("strong", sentence), more]]


def _about_heaviest(story: Story, sources: Sources) -> list[Content]:
    top = story.top
    for row in top.notable_rows:
        of = _VIEW_NAMES.get(story.view, "the memory") if top.unit == "bytes" else "the time"
        doubt = " That is too few samples to be sure." * row.is_noise
        amount = f"{format_amount(row.self, top.unit)} or {row.self / top.magnitude:.0%}"
        verdicts = {sources.of(each): str(each.verdict) for each in story.notable_rows}
        endings = {"levelled": ", which has levelled off", "startup": ", at start-up"}
        ending = endings.get(verdicts.get(sources.of(row), ""), "")
        place = tag("code", str(sources.of(row)))
        return [[f"The largest part of {of}, {amount}, comes from ", place, f"{ending}.{doubt}"]]
    return ["This view holds no samples."]


def _figures(story: Story) -> list[tuple[str, str]]:
    whole = story.whole
    figures = [
        (_TILES.get(name, "total"), format_amount(sum(view.values), whole.unit))
        for name, view in whole.views.items()
    ]
    if len(story.processes) == 1 and whole.run.peak_rss:
        figures.append(("peak RSS", format_size(whole.run.peak_rss)))
    if rate := sum(row.rate or 0 for row in (story.leaks.growing if story.leaks else ())):
        figures.append(("growth an hour", text.per_hour(rate)))
    return figures


def over_time(story: Story) -> Html | None:
    chart = charts.over_time(story.processes)
    return chart and section("time", "Memory over time", chart)


def verdicts(story: Story, sources: Sources) -> Html | None:
    leaks = story.leaks
    if not leaks or not (rows := story.notable_rows):
        return None
    caveats = text.caveats(leaks)
    return section(
        "leaks",
        "What is growing",
        tag("ul.rows", (_verdict(row, sources, leaks.processes) for row in rows)),
        tag(
            "p.aside",
            " ".join(
                [
                    "Each plot shows one line's live memory against the bytes allocated so far.",
                    *caveats,
                ]
            ),
        ),
    )


def _verdict(row: LeakRow, sources: Sources, processes: int) -> Html:
    error = f" ± {format_size(row.error * 3600)}" if row.error else ""
    rate = f"{text.per_hour(row.rate)}{error} an hour"
    rate = rate if row.rate and row.verdict == "growing" else ""
    return tag(
        "li",
        tag(f"span.badge.{row.verdict}", row.verdict),
        tag(
            "div.what",
            _place(sources.of(row)),
            (tag("div.remark", remark) for remark in text.remarks(row, sources, processes)),
        ),
        charts.small_plot(row.history, row.verdict),
        tag("div.amount", tag("b", format_size(row.live)), rate),
    )


def _place(origin: SourceLine) -> Content:
    return tag("div.place", str(origin)), origin.source and tag("code.source", origin.source)


def _row(name: str, remarks: Iterable[str], size: int, beside: str, *more: Html) -> list[Html]:
    what = tag("div.what", tag("div.place", name), (tag("div.remark", r) for r in remarks))
    return [what, *more, tag("div.amount", tag("b", format_size(size)), beside)]


def rss_parts(story: Story) -> Html | None:
    if not (answer := story.rss):
        return None
    rows = []
    for name, size in answer.rows:
        share = size / answer.rss
        bar = tag("div.bar", tag("span", style=f"width:{max(0, min(1, share)):.1%}"))
        rows.append(tag("li", _row(name, [rss.meaning_of(name, size)], size, f"{share:z.0%}", bar)))
    when = format_duration(answer.seconds)
    asides = [f"RSS{rss.whose(answer)} was {format_size(answer.rss)} after {when}."]
    asides += [
        rss.advice(p, answer.run) for p in answer.large_parts if p.name not in _IN_THE_FLAME_GRAPH
    ]
    content = tag("ul.rows", rows), (tag("p.aside", aside) for aside in asides)
    return section("rss", "What RSS is made of", content)


def holders(story: Story) -> Html | None:
    """The page may be sent to others, so it has none of the program's dictionary keys."""
    if not (answer := story.why):
        return None
    rows = []
    for row in answer.rows:
        remarks = map(str.strip, why.remarks(answer, replace(row, steps=without_keys(row.steps))))
        count = f"retained by {row.count:,} object{'s' * (row.count > 1)}"
        state = str(row.state or "reachable")
        rows.append((row.retained, state, _row(row.name, remarks, row.retained, count)))
    for site in answer.notable_unowned:
        name, where = "memory that no object refers to", f"allocated at {why.place(site)}"
        rows.append((site.size, "unowned", _row(name, [where], site.size, "")))
    rows.sort(key=lambda row: -row[0])
    items = (tag("li", tag(f"span.badge.{state}", state), cells) for _, state, cells in rows)
    sentences = (f"{sentence.removesuffix('.')}. " for sentence in why.coverage(answer))
    overlap = "Rows overlap, since one class holds another."
    return section(
        "holders", "Who holds it", tag("ul.rows", items), tag("p.aside", sentences, overlap)
    )


def notes(lines: list[str]) -> Html | None:
    items = [tag("li", f"{line[:1].upper()}{line[1:]}".removesuffix("."), ".") for line in lines]
    return tag("ul.notes", items) if items else None
