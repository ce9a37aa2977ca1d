"""The parts of the page that need no script. Each is None if there is nothing to tell."""

from devheap.model.notes import code_of
from devheap.model.profile import Profile
from devheap.questions.leaks.findings import Finding
from devheap.questions.rss import PARTS, RssParts, summary_line
from devheap.questions.story import Story
from devheap.render.html import charts
from devheap.render.html.markup import Content, Html, tag
from devheap.render.sources import SourceLine, Sources
from devheap.render.text import leaks as text
from devheap.render.text.lines import heavy_lines
from devheap.units import format_amount, format_duration, format_size

_MOST_GROWING = 20
_MOST_OTHERS = 5
_SMALLEST_SHARE = 0.005
_IN_THE_FLAME_GRAPH = ("python", "native")
_VIEW_NAMES = {"peak": "the peak", "live": "the live heap", "allocated": "all that was allocated"}
_TILES = {"peak": "peak", "live": "live at the end", "allocated": "allocated in all"}


def section(name: str, title: str, *content: Content) -> Html:
    return tag("section", tag("h2", title), content, id=name)


def answer(story: Story, origins: Sources) -> Html:
    sentences = [*_about_growth(story, origins), *_about_heaviest(story, origins)]
    if len(story.runs) == 1 and (beyond_the_heap := summary_line(story.whole)):
        sentences.append(f"{beyond_the_heap}.")
    return tag(
        "section",
        (tag("p", sentence) for sentence in sentences),
        tag("dl.tiles", (tag("div", tag("dt", k), tag("dd", v)) for k, v in _figures(story))),
        id="answer",
    )


def _about_growth(story: Story, origins: Sources) -> list[Content]:
    findings = story.findings
    if not findings or findings.obstacle:
        is_short = findings and code_of(findings.obstacle) == "too-short"
        return ["The run was too short to tell whether anything keeps growing."] * bool(is_short)
    if not findings.growing:
        return [tag("strong", text.verdict_of_run(findings))]
    first, *others = findings.growing
    sentence = [tag("code", str(text.origin_of(first, origins))), " ", text.predicate(first), "."]
    more = f" {len(others)} more line{'s grow' if others[1:] else ' grows'} too." if others else ""
    return [[tag("strong", sentence), more]]


def _about_heaviest(story: Story, origins: Sources) -> list[Content]:
    whole = story.whole
    for line in heavy_lines(whole, story.view, limit=1, by="own"):
        of = _VIEW_NAMES.get(story.view, "the memory") if whole.unit == "bytes" else "the time"
        doubt = " That is too few samples to be sure." * line.is_noise
        amount = f"{format_amount(line.size, whole.unit)} or {line.share:.0%}"
        verdicts = {text.origin_of(r, origins)[:2]: r.verdict for r in _rows(story)}
        verdict = {"levelled": ", which has levelled off", "startup": ", at start-up"}
        ending = verdict.get(verdicts.get(line.origin[:2], ""), "")
        place = tag("code", str(line.origin))
        return [[f"The largest part of {of}, {amount}, comes from ", place, f"{ending}.{doubt}"]]
    return ["This view holds no samples."]


def _rows(story: Story) -> list[Finding]:
    return story.findings.rows[: _MOST_GROWING + _MOST_OTHERS] if story.findings else []


def _figures(story: Story) -> list[tuple[str, str]]:
    whole = story.whole
    figures = [
        (_TILES.get(name, "total"), format_amount(sum(view.values), whole.unit))
        for name, view in whole.views.items()
    ]
    if len(story.runs) == 1 and whole.run.peak_rss:
        figures.append(("peak RSS", format_size(whole.run.peak_rss)))
    if rate := sum(row.rate or 0 for row in (story.findings.growing if story.findings else ())):
        figures.append(("growth an hour", text.per_hour(rate)))
    return figures


def over_time(story: Story) -> Html | None:
    chart = charts.over_time(story.runs)
    return chart and section("time", "Memory over time", chart)


def verdicts(story: Story, origins: Sources) -> Html | None:
    findings = story.findings
    if not findings or not findings.rows:
        return None
    least = _SMALLEST_SHARE * sum(row.live for row in findings.rows)
    others = [row for row in findings.rows[len(findings.growing) :] if row.live >= least]
    rows = [*findings.growing[:_MOST_GROWING], *others[:_MOST_OTHERS]]
    caveats = text.caveats(findings, story.whole.run.interval)
    return section(
        "leaks",
        "What is growing",
        tag("ul.rows", (_verdict(row, origins, findings.processes) for row in rows)),
        tag("p.aside", " ".join(["Each plot is of one line, against the work done.", *caveats])),
    )


def _verdict(row: Finding, origins: Sources, processes: int) -> Html:
    error = f" ± {format_size(row.error * 3600)}" if row.error else ""
    rate = f"{text.per_hour(row.rate)}{error} an hour"
    rate = rate if row.rate and row.verdict == "growing" else ""
    return tag(
        "li",
        tag(f"span.badge.{row.verdict}", row.verdict),
        tag(
            "div.what",
            _place(text.origin_of(row, origins)),
            (tag("div.remark", remark) for remark in text.remarks(row, processes)),
        ),
        charts.small_plot(row.plot, row.verdict),
        tag("div.amount", tag("b", format_size(row.live)), rate),
    )


def _place(origin: SourceLine) -> Content:
    return tag("div.place", str(origin)), origin.source and tag("code.source", origin.source)


def _measured_run(story: Story) -> Profile | None:
    """Of the processes whose RSS was taken apart, the one with the most."""
    measured = (run for run in story.runs if run.run.rss_parts)
    return max(measured, key=lambda run: RssParts.of(run).rss, default=None)


def rss_parts(story: Story) -> Html | None:
    if not (run := _measured_run(story)):
        return None
    reading = RssParts.of(run)
    parts = [(size, name, PARTS[name]) for name, size in reading.parts.items()]
    parts = sorted((part for part in parts if abs(part[0]) >= reading.rss / 500), reverse=True)
    meaning = "measured by none of these" if reading.unexplained >= 0 else "counted by two of these"
    rows = (
        tag(
            "li",
            tag("div.what", tag("div.place", name), tag("div.remark", words)),
            tag("div.bar", tag("span", style=f"width:{max(0, min(1, size / reading.rss)):.1%}")),
            tag("div.amount", tag("b", format_size(size)), f"{size / reading.rss:z.0%}"),
        )
        for size, name, words in [*parts, (reading.unexplained, "unexplained", meaning)]
    )
    whose = f" of the largest process, {run.run.pid}," if story.runs[1:] else ""
    asides = [
        f"RSS{whose} was {format_size(reading.rss)} after {format_duration(reading.seconds)}.",
        *(
            f"{name}, {format_size(size)}: {advice}"
            for name, size, advice in reading.advice()
            if name not in _IN_THE_FLAME_GRAPH
        ),
    ]
    content = tag("ul.rows", rows), (tag("p.aside", aside) for aside in asides)
    return section("rss", "What RSS is made of", content)


def holders(story: Story) -> Html | None:
    if not story.holders:
        return None
    rows = (
        tag(
            "li",
            tag(f"span.badge.{row.state}", row.state),
            tag(
                "div.what", tag("div.place", row.name), (tag("div.remark", r) for r in row.remarks)
            ),
            tag(
                "div.amount",
                tag("b", format_size(row.retained)),
                f"retained by {row.objects:,} object{'s' * (row.objects > 1)}"
                if row.objects
                else "",
            ),
        )
        for row in story.holders.rows
    )
    sentences = (f"{sentence.removesuffix('.')}. " for sentence in story.holders.coverage)
    overlap = "Rows overlap, since one class holds another."
    return section(
        "holders", "Who holds it", tag("ul.rows", rows), tag("p.aside", sentences, overlap)
    )


def notes(lines: list[str]) -> Html | None:
    items = [tag("li", f"{line[:1].upper()}{line[1:]}".removesuffix("."), ".") for line in lines]
    return tag("ul.notes", items) if items else None
