"""`rss`: what a process's resident memory was made of."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from devheap.errors import Error
from devheap.model.history import Curve, went_on
from devheap.model.profile import Profile
from devheap.model.run import RunInfo, RunKind
from devheap.questions.answer import Answer, Place
from devheap.questions.survivors import find_survivors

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
    survivors: Sequence[Place] = ()
    """And the lines whose blocks probably pin it."""
    is_growing: bool = False
    was_freed_at_end: bool = False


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
    unmeasured: int
    """Of `rss`, what was allocated just before a kill."""
    run: RunInfo = field(repr=False)

    @property
    def whole(self) -> int:
        """What shares are shares of: RSS, and all that was allocated but is not in it."""
        return self.rss - min(0, self.parts["untouched"])

    @property
    def rows(self) -> list[tuple[str, int]]:
        """The parts that are worth listing, largest first, and then what is unexplained."""
        shown = [part for part in self.parts.items() if abs(part[1]) >= _SMALLEST_ROW]
        return [*sorted(shown, key=lambda part: -part[1]), ("unexplained", self.unexplained)]


class RssFinder:
    """Takes one profile for each process, and keeps that with the most RSS."""

    def __init__(self) -> None:
        self._largest: Profile | None = None
        self._rss, self._measured = -1, 0

    def add(self, profile: Profile) -> None:
        if reading := profile.run.rss_parts:
            self._measured += 1
            if reading.rss > self._rss:
                self._largest, self._rss = profile, reading.rss

    def finish(self) -> Rss | None:
        return find_rss(self._largest, self._measured) if self._largest else None


def find_rss(profile: Profile, processes: int = 1) -> Rss | None:
    """None if it has no measurement."""
    if not (reading := (run := profile.run).rss_parts):
        return None
    rss, parts = max(1, reading.rss), {name: reading.parts.get(name, 0) for name in _PARTS}
    candidates = [LargePart(*part) for part in parts.items() if part[0] not in ("free", "devheap")]
    for keeper, size in reading.kept_by.items():
        names = reading.allocators if keeper == "libraries" and reading.allocators else [keeper]
        candidates.append(LargePart("free", min(size, parts["free"]), tuple(names)))
    candidates.append(LargePart("unexplained", reading.unexplained))
    large = [each for each in candidates if each.size >= max(_LARGE_SIZE, _LARGE_SHARE * rss)]
    large = [_with_causes(each, profile) if each.allocators else each for each in large]
    # A measurement is taken whenever RSS has moved, so an old one may still be right.
    has_moved = bool(run.rss and abs(run.rss - rss) > max(2**22, rss / 20))
    has_moved &= not reading.unmeasured
    return Rss(
        rss,
        # The kernel's own figure for the peak lags behind its count of pages.
        max(run.peak_rss, rss) if run.peak_rss else None,
        reading.unexplained,
        parts,
        reading.seconds,
        run.pid,
        processes=processes,
        large_parts=sorted(large, key=lambda each: -each.size),
        is_explained_by_heap=reading.profiled + parts["untouched"] >= _WELL_EXPLAINED * rss,
        is_outdated=has_moved or not run.peak_rss,
        later_rss=run.rss if has_moved else None,
        unmeasured=reading.unmeasured,
        run=run,
    )


def _with_causes(free: LargePart, profile: Profile) -> LargePart:
    from devheap.questions.leaks.beyond_heap import growth_beyond_heap
    from devheap.questions.leaks.process import judge_process

    growth = growth_beyond_heap(judge_process(profile, "package")) if profile.live else None
    survivors = find_survivors(profile, free.allocators[0])
    return free._replace(
        survivors=survivors,
        is_growing=bool(growth and growth[0] == "free"),
        was_freed_at_end=bool(profile.curve and _freed_at_end(profile.curve) > free.size / 2),
    )


def _freed_at_end(curve: Curve) -> int:
    points = zip(curve.seconds, curve.live, strict=True)
    return max(live for at, live in points if not went_on(at, curve.seconds[-1])) - curve.live[-1]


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
