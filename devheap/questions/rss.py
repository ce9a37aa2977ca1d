"""`rss`: what a process's resident memory was made of."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from devheap.errors import Error
from devheap.model.profile import Profile
from devheap.model.run import RunInfo, RunKind
from devheap.questions.answer import Answer

_PARTS = (
    *("python", "native", "free", "files", "stacks"),
    *("copied", "inherited", "devheap", "untouched"),
)
_SMALLEST_ROW = 2**16
_LARGE_SHARE, _LARGE_SIZE = 0.15, 16 * 2**20
_WELL_EXPLAINED = 0.8


class LargePart(NamedTuple):
    name: str
    size: int
    allocators: tuple[str, ...] = ()
    """For `free`: those that may be keeping it."""


@dataclass
class Rss(Answer):
    """One measurement of one process. Of several processes, it is the one with the most RSS."""

    rss: int
    peak_rss: int | None
    unexplained: int
    """Negative if something was counted twice."""
    parts: dict[str, int]
    seconds: float
    """When it was measured, since the start."""
    pid: int | None
    _: KW_ONLY
    processes: int
    """How many there were to choose from."""
    large_parts: list[LargePart]
    """Those that deserve advice, largest first."""
    is_explained_by_heap: bool
    is_outdated: bool
    later_rss: int | None
    """If RSS is known to have moved since the measurement."""

    @property
    def rows(self) -> list[tuple[str, int]]:
        """The parts that are worth listing, largest first, and then what is unexplained."""
        shown = [part for part in self.parts.items() if abs(part[1]) >= _SMALLEST_ROW]
        return [*sorted(shown, key=lambda part: -part[1]), ("unexplained", self.unexplained)]


def find_rss(runs: Iterable[RunInfo]) -> Rss | None:
    """None if no run has a measurement."""
    measured = [(run, run.rss_parts) for run in runs if run.rss_parts]
    if not measured:
        return None
    run, reading = max(measured, key=lambda pair: pair[1].rss)
    rss, parts = max(1, reading.rss), {name: reading.parts.get(name, 0) for name in _PARTS}
    candidates = [LargePart(*part) for part in parts.items() if part[0] not in ("free", "devheap")]
    for keeper, size in reading.kept_by.items():
        names = reading.allocators if keeper == "libraries" and reading.allocators else [keeper]
        candidates.append(LargePart("free", min(size, parts["free"]), tuple(names)))
    candidates.append(LargePart("unexplained", reading.unexplained))
    large = [each for each in candidates if each.size >= max(_LARGE_SIZE, _LARGE_SHARE * rss)]
    # A measurement is taken whenever RSS has moved, so an old one may still be right.
    has_moved = bool(run.rss and abs(run.rss - rss) > max(2**22, rss / 20))
    return Rss(
        rss,
        # The kernel's own figure for the peak lags behind its count of pages.
        max(run.peak_rss, rss) if run.peak_rss else None,
        reading.unexplained,
        parts,
        reading.seconds,
        run.pid,
        processes=len(measured),
        large_parts=sorted(large, key=lambda each: -each.size),
        is_explained_by_heap=reading.profiled + parts["untouched"] >= _WELL_EXPLAINED * rss,
        is_outdated=has_moved or not run.peak_rss,
        later_rss=run.rss if has_moved else None,
    )


def not_measured(name: str, profile: Profile, running_pid: int | None) -> Error:
    if running_pid:
        cause = f"its RSS has not been measured yet; `devheap dump {running_pid} -o FILE` does that"
    elif profile.run.kind is RunKind.PROCESS and profile.duration_ns is not None:
        cause = (
            "its RSS was never measured: the process grew too little, or was killed or stuck first"
        )
    else:
        cause = "it does not say what RSS was made of; record one process with `devheap run`"
    return Error(f"{name}: {cause}")
