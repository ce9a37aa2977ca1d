"""Whether a process keeps gaining threads."""

from dataclasses import dataclass

from devheap.questions.leaks import trend
from devheap.questions.leaks.judged import JudgedProcess

_FEWEST_GAINED = 8


@dataclass
class Threads:
    """How many one process had when its work began, and when it ended."""

    first: int
    last: int
    growing: bool
    """False for a pool that has filled."""
    pid: int | None

    @property
    def rank(self) -> tuple[bool, int]:
        return self.growing, self.last - self.first


def count_threads(process: JudgedProcess) -> Threads | None:
    if not (process.can_be_judged and process.history.threads):
        return None
    counts = [process.history.threads[point] for point in process.work]
    is_growing = trend.keeps_growing(trend.Series(process.progress, counts, 0, _FEWEST_GAINED, 1))
    return Threads(counts[0], counts[-1], is_growing, process.profile.run.pid)
