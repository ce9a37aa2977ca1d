"""Plots as SVG that stretches to any width. Their labels are HTML, so that text does not."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from devheap.model.history import size_at
from devheap.questions.series import TimeSeries
from devheap.questions.story import Story
from devheap.render.html.markup import Html, tag
from devheap.render.html.views import kill_view, link_to, spike_view
from devheap.render.text import spikes
from devheap.units import format_duration, format_size

_COLUMNS, _COLUMNS_OF_A_PROCESS = 400, 100
_MOST_CURVES, _INKS = 16, 8


def _line(name: str, corners: Sequence[tuple[float, float]], filled: bool) -> list[Html]:
    """The corners are shares of the width and the height."""
    points = " ".join(f"{100 * x:.2f},{100 - 100 * y:.1f}" for x, y in corners)
    left, right = (f"{100 * corners[end][0]:.2f},100" for end in (0, -1))
    area = [tag(f"polygon.{name}", points=f"{left} {points} {right}")] * filled
    return [*area, tag(f"polyline.{name}", points=points)]


def _svg(name: str, description: str, curves: list[Html]) -> Html:
    box = {"viewBox": "0 0 100 100", "preserveAspectRatio": "none"}
    return tag(f"svg.{name}", curves, role="img", aria_label=description, **box)


def small_plot(sizes: Sequence[float], verdict: str) -> Html:
    description = f"from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    top, last = max(sizes) or 1, len(sizes) - 1
    corners = [(at / last, size / top) for at, size in enumerate(sizes)]
    return _svg("plot", description, _line(verdict, corners, filled=True))


def _outline(
    seconds: list[float], sizes: list[int], length: float, top: float, columns: int = _COLUMNS
) -> list[tuple[float, float]]:
    """In each column only the first, lowest, highest and last point, which draw the same."""
    kept: list[int] = []
    for _, group in groupby(range(len(sizes)), lambda at: int(seconds[at] / length * columns)):
        points = list(group)
        extremes = min(points, key=sizes.__getitem__), max(points, key=sizes.__getitem__)
        kept += sorted({points[0], *extremes, points[-1]})
    return [(seconds[at] / length, sizes[at] / top) for at in kept]


def _with_peaks(series: TimeSeries) -> tuple[list[float], list[int]]:
    """A peak that came and went between two points is drawn halfway between them."""
    seconds, sizes = series.seconds[:1], series.live[:1]
    for second, live, highest in list(
        zip(series.seconds, series.live, series.highest, strict=True)
    )[1:]:
        if highest > 1.05 * max(live, sizes[-1]) + 2**22:
            middle, level = (seconds[-1] + second) / 2, (sizes[-1] + live) // 2
            seconds += middle, middle, middle
            sizes += level, highest, level
        seconds.append(second)
        sizes.append(live)
    return seconds, sizes


def over_time(story: Story) -> list[Html]:
    """The sum of the processes and, if there are several, a curve for each."""
    if not (total := story.total):
        return []
    length, is_sum = total.seconds[-1], story.series[1:]
    seconds, heap = _with_peaks(total)
    top = 4 * _round_step(max(*heap, *total.rss, 1))
    curves = _line("heap", _outline(seconds, heap, length, top), filled=True)
    legend = [tag("span.heap", "live heap")]
    if any(total.rss):
        curves += _line("rss", _outline(total.seconds, total.rss, length, top), filled=False)
        shared = ", added up: shared pages count for each process" * bool(is_sum)
        legend.append(tag("span.rss", f"RSS{shared}"))
    description = f"The heap ends at {format_size(total.live[-1])}"
    together = _figure(story, "together", legend, _svg("curves", description, curves), top)
    if not is_sum:
        return [together]
    choice = tag(
        "label.choice", Html('<input type="checkbox" id="by-process">'), "A curve for each process"
    )
    return [choice, together, _by_process(story, length)]


def _by_process(story: Story, length: float) -> Html:
    shown = sorted(story.series, key=lambda each: -max(each.highest))[:_MOST_CURVES]
    top = 4 * _round_step(max(*shown[0].highest, 1))
    curves, legend = [], []
    for number, each in enumerate(sorted(shown, key=lambda each: each.seconds[0])):
        ink = f"ink-{number % _INKS}{'.dashed' * (number >= _INKS)}"
        corners = _outline(*_with_peaks(each), length, top, _COLUMNS_OF_A_PROCESS)
        curves += _line(ink, corners, filled=False)
        legend.append(tag(f"span.{ink}", str(each.pid or number + 1)))
    if more := len(story.series) - len(shown):
        legend.append(tag("span", f"and {more:,} smaller ones"))
    return _figure(story, "apart", legend, _svg("curves", "Each live heap", curves), top)


def _figure(story: Story, name: str, legend: list[Html], curves: Html, top: float) -> Html:
    return tag(
        f"figure.chart.{name}",
        tag("div.legend", legend),
        tag("div.sizes", (tag("span", _tick(top * line / 4)) for line in range(4, -1, -1))),
        tag("div.area", curves, _marks(story, top, name == "together")),
        tag("div.times", (tag("span", time) for time in _times(story))),
    )


def _marks(story: Story, top: float, is_sum: bool) -> Iterator[Html]:
    """Each is a link to its lines in the flame graph."""
    total, events, start_ns = story.total, story.spikes, story.start_ns
    if not (total and events and start_ns):
        return

    def mark(kind: str, text: str, view: str, time_ns: int | None, size: float, title: str) -> Html:
        second = min(max(0, ((time_ns or 0) - start_ns) / 1e9), total.seconds[-1])
        if is_sum and story.series[1:]:
            size = max(size_at(total.seconds, total.live, second + lag) for lag in (-2e-3, 0))
        place = f"left:{second / total.seconds[-1]:.2%};bottom:{min(1, size / top):.1%}"
        details = {"href": link_to(view), "style": place, "title": title, "aria_label": title}
        return tag(f"a.mark.{kind}", text, **details)

    for spike in reversed(events.spikes):
        if spike.ended != "killed":
            title = f"Spike {spike.number}: {spikes.heading(spike)}"
            yield mark(
                "spike", str(spike.number), spike_view(spike), spike.top_ns, spike.peak, title
            )
    for kill in (each for each in events.kills if each.stacks):
        title = f"Process {kill.pid} was killed, with {format_size(kill.live)} live"
        yield mark("killed", "✕", kill_view(kill), kill.end_ns, kill.live, title)


def _times(story: Story) -> list[str]:
    """By the clock, if the start is known."""
    length = story.total.seconds[-1] if story.total else 0
    moments = [length * part / 4 for part in range(5)]
    if not story.time or length > 10**8:
        return ["0", *map(format_duration, moments[1:])]
    start = datetime.fromisoformat(story.time).astimezone()
    form = "%b %d %H:%M" if length > 43_200 else "%H:%M:%S" if length > 8 else "%H:%M:%S.%f"
    return [
        f"{start + timedelta(seconds=moment):{form}}"[: 11 + (length > 8)] for moment in moments
    ]


def _round_step(top: float) -> float:
    """The least round size of which four reach `top`."""
    unit = 1024.0 ** int(math.log(max(1, top / 4), 1024))
    rounds = (first * tens for tens in (1, 10, 100) for first in (1, 1.5, 2, 3, 4, 5, 6, 8))
    return unit * next((each for each in rounds if 4 * each * unit >= top), 1024)


def _tick(size: float) -> str:
    return format_size(size).replace(".0 ", " ") if size else "0"
