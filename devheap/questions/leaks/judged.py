"""One process and its rows, as `process` judges them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from devheap.model.history import History
from devheap.model.profile import Profile
from devheap.questions.grouping import RowKey
from devheap.questions.leaks.trend import Series

Verdict = Literal["growing", "levelled", "startup", "spike", "freed"]
Remark = Literal["freed", "doubles", "unsure", "garbage", "uncollected"]

NEGLIGIBLE = 64 * 1024
_NEGLIGIBLE_SHARE = 0.001


@dataclass
class RowHistory:
    """One row of one process."""

    levels: list[int]
    """At every point of the history."""
    series: Series
    """What is judged: its floors or its levels, at the working points."""
    live: int
    held: int
    """What it kept through the last third of the work or, if it was then freed, at its end."""
    gains: Counter[int]
    """By entry: the growth in the second half."""
    verdict: Verdict = "levelled"
    remark: Remark | None = None


@dataclass(eq=False)
class JudgedProcess:
    """`work` are the points after the first imports, in which the program did its job."""

    profile: Profile
    history: History
    work: list[int]
    is_master: bool = False
    """It started the others, and then only waited."""
    tracks: dict[RowKey, RowHistory] = field(default_factory=dict)

    @property
    def can_be_judged(self) -> bool:
        return bool(self.work)

    @cached_property
    def progress(self) -> list[float]:
        activity = [self.history.activity[point] for point in self.work]
        return [(each - activity[0]) / (activity[-1] - activity[0]) for each in activity]

    def seconds_since(self, first: int) -> float:
        return self.history.seconds[self.work[-1]] - self.history.seconds[self.work[first]]

    @property
    def span(self) -> tuple[float, float] | None:
        """When it began and ended its work, in seconds since 1970."""
        if not (self.work and self.profile.end_ns):
            return None
        end = self.profile.end_ns / 1e9
        return end - self.history.seconds[-1] + self.history.seconds[self.work[0]], end

    def whole_run(self, sizes: Sequence[float]) -> Series:
        """With the start-up that `series` leaves out."""
        activity, points = self.history.activity, [*range(self.work[0]), *self.work]
        first, length = activity[0], activity[points[-1]] - activity[0]
        progress = [(activity[point] - first) / length for point in points]
        return Series(progress, [sizes[point] for point in points], 0, 0)

    def series(self, sizes: Sequence[float], sample: float, block: float = 0) -> Series:
        heap = self.history.live[self.work[-1]]
        negligible = max(NEGLIGIBLE, _NEGLIGIBLE_SHARE * heap)
        working = [sizes[point] for point in self.work]
        return Series(self.progress, working, sample, negligible, block)
