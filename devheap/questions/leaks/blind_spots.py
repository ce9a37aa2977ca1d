"""Notes on growth that the rows cannot show."""

from devheap.model.notes import Note
from devheap.questions.grouping import RowKey
from devheap.questions.leaks import trend
from devheap.questions.leaks.process import Process
from devheap.units import format_size

_LEAST_UNSEEN_GROWTH = 16 * 2**20


def blind_spots(processes: list[Process], growing: set[RowKey]) -> list[str]:
    judged = [process for process in processes if process.can_be_judged]
    notes: list[str] = []
    if left_out := sum(not (each.can_be_judged or each.is_master) for each in processes):
        text = f"{left_out} of {len(processes)} processes did too little to be judged"
        notes.append(Note("idle", f"{text}; their memory counts as start-up"))
    if scattered := sum(_scattered_growth(process, growing) for process in judged):
        text = (
            f"rows that are too small to judge grew by {format_size(scattered)} in all over the "
            "second half of the run; try --by package, or record with a smaller --interval"
        )
        notes.append(Note("scattered", text))
    if unseen := sum(map(_unseen_growth, judged)):
        text = (
            f"RSS grew by {format_size(unseen)} more than these rows over the second half of the "
            "run; `devheap rss` says what it is made of"
        )
        notes.append(Note("unseen", text))
    return notes


def _scattered_growth(process: Process, growing: set[RowKey]) -> float:
    small = [
        track.series
        for key, track in process.tracks.items()
        if key not in growing and max(track.series.sizes) < 30 * track.series.sample
    ]
    if not small:
        return 0
    sizes = list(map(sum, zip(*(series.sizes for series in small), strict=True)))
    rest = max(small, key=lambda series: series.sample).with_sizes(sizes)
    return rest.rise(0.5) if trend.keeps_growing(rest) else 0


def _unseen_growth(process: Process) -> float:
    rss, live = (process.series(s, 0) for s in (process.history.rss, process.history.live))
    beyond = rss.rise(0.5) - max(0, max(live.sizes[live.index_at(0.5) :]) - live.size_at(0.5))
    is_large = beyond > max(_LEAST_UNSEEN_GROWTH, rss.rise(0.5) / 2)
    return beyond if is_large and trend.keeps_growing(rss) else 0
