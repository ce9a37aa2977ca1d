"""Plots as SVG that stretches to any width. Their labels are HTML, so that text does not."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from devheap.model.history import History
from devheap.model.profile import Profile
from devheap.render.html.markup import Html, tag
from devheap.units import format_duration, format_size

_STEPS = 240


def _curve(name: str, sizes: Sequence[float], top: float, filled: bool) -> list[Html]:
    last = len(sizes) - 1
    corners = ((at / last * 100, 100 - size / top * 100) for at, size in enumerate(sizes))
    points = " ".join(f"{x:.2f},{y:.1f}" for x, y in corners)
    area = [tag(f"polygon.{name}", points=f"0,100 {points} 100,100")] * filled
    return [*area, tag(f"polyline.{name}", points=points)]


def _svg(name: str, description: str, curves: list[Html]) -> Html:
    box = {"viewBox": "0 0 100 100", "preserveAspectRatio": "none"}
    return tag(f"svg.{name}", curves, role="img", aria_label=description, **box)


def small_plot(sizes: Sequence[float], verdict: str) -> Html:
    description = f"from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    return _svg("plot", description, _curve(verdict, sizes, max(sizes) or 1, filled=True))


def over_time(runs: Sequence[Profile]) -> Html | None:
    """The heap and RSS, added over the processes that were running at each moment."""
    placed = _on_one_clock(runs)
    ends = [start + history.seconds[-1] for start, history in placed]
    if (length := max(ends, default=0)) <= 0:
        return None
    moments = [length * step / _STEPS for step in range(_STEPS + 1)]
    # Those that end together never end in quite the same instant.
    moments[-1] = min(end for end in ends if end > moments[-2])
    heap, rss = (
        [sum(_at(h, getattr(h, name), moment - start) for start, h in placed) for moment in moments]
        for name in ("live", "rss")
    )
    step = _round_step(max(*heap, *rss, 1))
    curves = _curve("heap", heap, 4 * step, filled=True)
    curves += _curve("rss", rss, 4 * step, filled=False) if any(rss) else []
    rss_name = "RSS" if len(placed) == 1 else "RSS, added up: shared pages count for each process"
    times = "0", format_duration(length / 2), format_duration(length)
    description = f"The heap ends at {format_size(heap[-1])}"
    return tag(
        "figure.chart",
        tag("div.legend", tag("span.heap", "live heap"), any(rss) * [tag("span.rss", rss_name)]),
        tag("div.sizes", (tag("span", _tick(step * line)) for line in range(4, -1, -1))),
        _svg("curves", description, curves),
        tag("div.times", (tag("span", time) for time in times)),
    )


def _on_one_clock(runs: Sequence[Profile]) -> list[tuple[float, History]]:
    """Each history, with the second in which it begins."""
    timed = [(run.end_ns, run.history) for run in runs if run.history and run.history.seconds[2:]]
    if not all(end for end, _ in timed):
        return [(0, history) for _, history in timed]
    begun = [((end or 0) / 1e9 - history.seconds[-1], history) for end, history in timed]
    first = min((start for start, _ in begun), default=0)
    return [(start - first, history) for start, history in begun]


def _at(history: History, sizes: list[int], second: float) -> float:
    if second < 0 or second > history.seconds[-1] + 1e-6:
        return 0
    after = bisect_right(history.seconds, second)
    if after == 0 and sizes is history.live:
        return sizes[0] * second / history.seconds[0]
    if after in (0, len(sizes)):
        return sizes[min(after, len(sizes) - 1)]
    begin, end = history.seconds[after - 1 : after + 1]
    return sizes[after - 1] + (sizes[after] - sizes[after - 1]) * (second - begin) / (end - begin)


def _round_step(top: float) -> float:
    """The least round size of which four reach `top`."""
    unit = 1024.0 ** int(math.log(max(1, top / 4), 1024))
    rounds = (first * tens for tens in (1, 10, 100) for first in (1, 1.5, 2, 3, 4, 5, 6, 8))
    return unit * next((each for each in rounds if 4 * each * unit >= top), 1024)


def _tick(size: float) -> str:
    return format_size(size).replace(".0 ", " ") if size else "0"
