"""RSS that grows while the heap does not, as when free memory piles up inside an allocator."""

from collections import Counter
from itertools import accumulate

from devheap.model.notes import code_of
from devheap.questions.leaks import trend
from devheap.questions.leaks.judged import JudgedProcess, RowHistory

_LEAST_GROWTH = 16 * 2**20
_PARTS = ("free", "files", "stacks", "copied", "devheap")


def growth_beyond_heap(process: JudgedProcess) -> tuple[str, RowHistory] | None:
    """The part of RSS that grew, and its row."""
    history, profile = process.history, process.profile
    if not process.can_be_judged or "filtered" in map(code_of, profile.notes):
        return None
    # An allocator may keep all that the heap ever took, and that is not growth.
    highest = accumulate(history.highest or history.live, max)
    beyond = [rss - heap for rss, heap in zip(history.rss, highest, strict=True)]
    series, rss = process.series(beyond, 0), process.series(history.rss, 0)
    is_large = rss.rise(0.5) >= series.rise(0.5) / 2 and series.rise(0.5) > _LEAST_GROWTH
    if not (is_large and series.rise(0.5) > rss.rise(0.5) / 4 and trend.keeps_growing(series)):
        return None
    reading = profile.run.rss_parts
    sizes = {part: reading.parts.get(part, 0) for part in _PARTS} if reading else {}
    part = max(sizes, key=sizes.__getitem__, default="")
    is_known = sizes.get(part, 0) >= max(series.rise(0.5), reading.unexplained if reading else 0)
    levels = [max(0, size - min(beyond)) for size in beyond]
    live = sizes[part] if is_known else levels[-1]
    row = RowHistory(levels, process.series(levels, 0), live, live, Counter(), "growing")
    return part if is_known else "unexplained", row
