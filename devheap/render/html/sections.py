"""The parts of the page that need no script. Each is None if there is nothing to show."""

import re
from collections.abc import Iterable
from dataclasses import replace

from devheap.questions.leaks.answer import Leaks
from devheap.questions.leaks.rows import LeakRow
from devheap.questions.story import Story
from devheap.questions.why.paths import without_keys
from devheap.render.html import charts
from devheap.render.html.markup import Content, Html, tag
from devheap.render.html.views import link_to, spike_view
from devheap.render.sources import SourceLine, Sources
from devheap.render.text import leaks as text
from devheap.render.text import rss, why
from devheap.render.text import spikes as spike_text
from devheap.render.text.story import about_snapshot, figures
from devheap.units import format_amount, format_duration, format_size

_IN_THE_FLAME_GRAPH = ("python", "native")


def section(name: str, title: str, *content: Content) -> Html:
    return tag("section", tag("h2", title), content, id=name)


def answer(story: Story) -> Html:
    first, *others = map(_with_code, story.sentences or [""])
    tiles = (tag("div", tag("dt", name), tag("dd", size)) for name, size in figures(story))
    paragraphs = tag("p", tag("strong", first)), (tag("p", sentence) for sentence in others)
    return tag("section", paragraphs, tag("dl.tiles", tiles), id="answer")


def _with_code(sentence: str) -> Content:
    parts = re.split(r"`([^`]+)`", sentence)
    return [tag("code", part) if at % 2 else part for at, part in enumerate(parts)]


def over_time(story: Story) -> Html | None:
    chart = charts.over_time(story)
    return section("time", "Memory over time", chart) if chart else None


def spikes(story: Story, sources: Sources) -> Html | None:
    if not (story.spikes and story.spikes.spikes):
        return None
    rows = []
    for spike in story.spikes.spikes:
        kind = "killed" if spike.ended == "killed" else "spike"
        link = tag("a", spike_text.heading(spike), href=link_to(spike_view(spike)))
        remarks = tag("div.remark", link, ", ", spike_text.course(spike))
        what = tag("div.what", _place(sources.of(spike.rows[0])), remarks)
        amount = tag("div.amount", tag("b", f"+{format_size(spike.rows[0].self)}"), "by this line")
        rows.append(
            tag("li", tag(f"span.badge.{kind}", f"{spike.number} · {spike.ended}"), what, amount)
        )
    asides = (tag("p.aside", line) for line in spike_text.about_unlisted(story.spikes))
    return section("spikes", "Spikes", tag("ul.rows", rows), asides)


def changes(story: Story, sources: Sources) -> Html | None:
    rows = []
    for row in story.top.rows if story.is_difference else ():
        if row.self:
            kind, size = (
                "grew" if row.self > 0 else "shrank",
                format_amount(row.self, story.top.unit),
            )
            doubt = "within its error" * row.is_noise
            amount = tag("div.amount", tag("b", "+" * (row.self > 0) + size), doubt)
            what = tag("div.what", _place(sources.of(row)))
            rows.append(tag("li", tag(f"span.badge.{kind}", kind), what, amount))
    return section("changes", "What changed", tag("ul.rows", rows)) if rows else None


def verdicts(story: Story, sources: Sources) -> Html | None:
    leaks = story.leaks
    if not leaks or not (rows := story.notable_rows):
        return None
    about_plots = "Each plot shows one line's live memory against the bytes allocated so far."
    return section(
        "leaks",
        "What is growing",
        tag("ul.rows", (_verdict(row, sources, leaks) for row in rows)),
        tag("p.aside", " ".join([about_plots, *text.caveats(leaks)])),
    )


def _verdict(row: LeakRow, sources: Sources, leaks: Leaks) -> Html:
    place = sources.of(row)._replace(place="", function=text.name_of(row, sources, leaks.by))
    remarks = (tag("div.remark", each) for each in text.remarks(row, sources, leaks.processes))
    growth = f"+{text.growth(row, leaks)}" if row.verdict == "growing" else ""
    return tag(
        "li",
        tag(f"span.badge.{row.verdict}", row.verdict),
        tag("div.what", _place(place), remarks),
        charts.small_plot(row.history, row.verdict),
        tag("div.amount", tag("b", format_size(row.live)), growth),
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
        share = size / answer.whole
        bar = tag("div.bar", tag("span", style=f"width:{max(0, min(1, share)):.1%}"))
        rows.append(tag("li", _row(name, [rss.meaning_of(name, size)], size, f"{share:z.0%}", bar)))
    when = format_duration(answer.seconds)
    asides = [f"RSS{rss.whose(answer)} was {format_size(answer.rss)} after {when}."]
    asides += rss.about_unmeasured(answer)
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


def variables(story: Story) -> Html | None:
    if not (story.why and story.why.variables):
        return None
    rows = []
    for each in story.why.variables:
        remarks = (
            f"at {why.place(each)}" + f", in {each.count:,} frames" * (each.count > 1),
            why.fate(each),
        )
        alone = (
            f"{format_size(each.freed)} alone" if each.freed and each.freed < each.retained else ""
        )
        kind = "unused" if each.read_later is False else "needed" if each.read_later else "unsure"
        rows.append(
            tag(
                "li",
                tag(f"span.badge.{kind}", kind),
                _row(each.name, remarks, each.retained, alone),
            )
        )
    when = {"peak": "at the peak", "end": "at the end"}.get(
        story.why.moment or "", "in the snapshot"
    )
    views = (why.about_view(replace(v, steps=without_keys(v.steps))) for v in story.why.views)
    asides = (tag("p.aside", line) for line in [*views, " ".join(about_snapshot(story))] if line)
    return section("variables", f"Variables {when}", tag("ul.rows", rows), asides)


def waiting(story: Story) -> Html | None:
    rows = []
    for each in story.why.notable_waiting if story.why else ():
        started = [f"started at {why.place(each.started_at)}"] if each.started_at else []
        name = f"{each.count:,} {each.kind}s wait at {why.place(each)}"
        rows.append(tag("li", _row(name, started, each.retained, "held by them")))
    return section("waiting", "What waits", tag("ul.rows", rows)) if rows else None


def notes(lines: list[str]) -> Html | None:
    items = [tag("li", f"{line[:1].upper()}{line[1:]}".removesuffix("."), ".") for line in lines]
    return tag("ul.notes", items) if items else None
