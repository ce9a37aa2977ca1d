"""Notes on growth that the rows cannot show."""

from collections import defaultdict

from devheap.model.notes import Note
from devheap.questions.grouping import RowKey
from devheap.questions.leaks import trend
from devheap.questions.leaks.judged import JudgedProcess
from devheap.units import format_size


class BlindSpots:
    def __init__(self) -> None:
        self._processes = self._idle = 0
        self._scattered: dict[RowKey, float] = defaultdict(float)

    def add(self, process: JudgedProcess) -> None:
        self._processes += 1
        if not process.can_be_judged:
            self._idle += not process.is_master
            return
        for key, rise in _scattered_growth(process).items():
            self._scattered[key] += rise

    def notes(self, growing: set[RowKey]) -> list[str]:
        notes: list[str] = []
        if self._idle:
            text = f"{self._idle} of {self._processes} processes did too little to be judged"
            notes.append(Note("idle", f"{text}; their memory counts as start-up"))
        # A row that is too small in each process may still be found growing in their sum.
        scattered = sum(rise for key, rise in self._scattered.items() if key not in growing)
        if scattered > max(0, sum(self._scattered.values()) / 4):
            text = (
                f"rows that are too small to judge grew by {format_size(scattered)} in all over "
                "the second half of the run; try --by package, or record with a smaller --interval"
            )
            notes.append(Note("scattered", text))
        return notes


def _scattered_growth(process: JudgedProcess) -> dict[RowKey, float]:
    """The rise of each small row, if together they keep growing."""
    small = {
        key: track.series
        for key, track in process.tracks.items()
        if track.verdict in ("levelled", "startup")
        and max(track.series.sizes) < 30 * track.series.sample
    }
    if not small:
        return {}
    sizes = list(map(sum, zip(*(series.sizes for series in small.values()), strict=True)))
    rest = max(small.values(), key=lambda series: series.sample).with_sizes(sizes)
    return {key: each.rise(0.5) for key, each in small.items()} if trend.keeps_growing(rest) else {}
