"""Makes the parts of RSS from the measurements that `_native/linux/memory/reading.c` took.

No part is what is left over. Each comes from the kernel's account of an area, an allocator's own
statistics or the samples, and what those do not cover is `unexplained`.
"""

from typing import NamedTuple

from devheap.model.run import RssReading
from devheap.recording.call_tree import Recording
from devheap.recording.tables import LABEL_COUNTER, LARGEST, Flag, Kind, Memory

_LEAST_UNMEASURED = 4 * 2**20


class _Place(NamedTuple):
    resident: int
    sampled: int
    python: int
    untouched: int


class _Figures(NamedTuple):
    time: int
    rss: int
    anonymous: int
    shared: int
    anonymous_at_fork: int
    reserved_at_start: int
    files: int
    static_data: int
    stacks: int
    own: int
    pools_used: int
    pools_free: int
    malloc_used: int
    malloc_mapped: int
    malloc_free: int
    small_python: int
    padding: int


class _Reading:
    LAYOUT = f"{len(_Figures._fields) + len(Memory) + 3 * len(_Place._fields) + 1}Q"

    def __init__(self, numbers: tuple[int, ...]) -> None:
        rest = iter(numbers)
        self.figures = _Figures(*(next(rest) for _ in _Figures._fields))
        self.sampled = {kind: next(rest) for kind in Memory}
        self.heaps, self.reserved, self.elsewhere = (
            _Place(*(next(rest) for _ in _Place._fields)) for _ in range(3)
        )
        self.just_allocated = next(rest)
        """Of the untouched bytes, those of blocks that may have been filled a moment later."""

    def sampled_python(self) -> int:
        return self.sampled[Memory.PYTHON] + self.sampled[Memory.FRAMES]

    def sampled_native(self) -> int:
        return sum(self.sampled.values()) - self.sampled_python()

    def python(self) -> int:
        figures = self.figures
        pools = figures.pools_used - figures.small_python if figures.pools_used else 0
        return max(0, self.sampled_python() + pools)

    def native(self) -> int:
        """malloc's own count takes in what was there before us, and its headers."""
        figures = self.figures
        for_python = self.heaps.python + self.elsewhere.python + figures.padding
        for_python -= figures.small_python if figures.pools_used else 0
        by_malloc = figures.malloc_used + figures.malloc_mapped - for_python
        return self.sampled_native() + max(0, by_malloc - self.sampled[Memory.MALLOC])

    def kept(self) -> dict[str, int]:
        """By allocator: its resident memory that is not in use."""
        figures, heaps, reserved = self.figures, self.heaps, self.reserved
        in_heaps = heaps.resident - ((figures.malloc_used or heaps.sampled) - heaps.untouched)
        in_use = reserved.sampled - reserved.untouched
        return {
            "pymalloc": figures.pools_free,
            "malloc": max(0, min(in_heaps, figures.malloc_free or in_heaps)),
            "libraries": max(0, reserved.resident - figures.reserved_at_start - in_use),
        }

    def parts(self) -> dict[str, int]:
        figures = self.figures
        parts = {
            "python": self.python(),
            "native": self.native(),
            "free": sum(self.kept().values()),
            "files": figures.files + figures.static_data,
            "stacks": figures.stacks,
            "copied": 0,
            "inherited": 0,
            "devheap": figures.own + figures.padding,
            "untouched": -(
                self.heaps.untouched + self.reserved.untouched + self.elsewhere.untouched
            ),
        }
        return parts | self._of_forked_child(parts) if figures.anonymous_at_fork else parts

    def _of_forked_child(self, whole: dict[str, int]) -> dict[str, int]:
        """The allocators' statistics take in the parent's heap, but the samples are the child's."""
        figures = self.figures
        from_parent = figures.anonymous_at_fork - figures.static_data - figures.stacks
        python, native = self.sampled_python(), self.sampled_native()
        gained = whole["python"] + whole["native"] + whole["free"] - from_parent
        free = max(0, min(whole["free"], gained - python - native))
        private = figures.anonymous - figures.shared - figures.static_data - figures.stacks
        own = python + native + free + whole["untouched"] + figures.own
        copied = max(0, min(from_parent - figures.shared, private - own))
        return {
            "python": python,
            "native": native,
            "free": free,
            "copied": copied,
            "inherited": figures.shared,
        }


def _sampled_now(recording: Recording) -> dict[str, int]:
    sizes = {"python": 0, "native": 0}
    for node in recording.nodes:
        if node.memory != LABEL_COUNTER:
            is_python = node.memory in (Memory.PYTHON, Memory.FRAMES)
            sizes["python" if is_python else "native"] += node.live
    return sizes


def _last_moment(reading: _Reading, recording: Recording, parts: dict[str, int]) -> dict[str, int]:
    """By part: what a killed process allocated just before its last reading, or after it."""
    since = _sampled_now(recording)
    since["python"] -= reading.sampled_python()
    since["native"] -= reading.sampled_native()
    gains = since if sum(since.values()) >= _LEAST_UNMEASURED else {}
    gains["untouched"] = min(reading.just_allocated, -parts["untouched"])
    return gains if _LEAST_UNMEASURED <= sum(gains.values()) <= LARGEST // 4 else {}


def read_rss_parts(recording: Recording, was_killed: bool) -> RssReading | None:
    """None if there is no reading, or only a damaged one."""
    for numbers in recording.sections.entries(Kind.RSS, _Reading.LAYOUT):
        if sum(numbers) > LARGEST // 4:  # No reason to refuse the rest of the profile.
            break
        reading, state = _Reading(numbers), recording.state
        parts = reading.parts()
        gains = _last_moment(reading, recording, parts) if was_killed else {}
        parts |= {name: parts[name] + gain for name, gain in gains.items()}
        rss = reading.figures.rss + (unmeasured := sum(gains.values()))
        allocators = {"arrow": Flag.ARROW, "jemalloc": Flag.JEMALLOC}
        return RssReading(
            rss=rss,
            parts=parts,
            unexplained=rss - sum(parts.values()),
            seconds=reading.figures.time / 1e9,
            profiled=sum(reading.sampled.values()) + unmeasured - gains.get("untouched", 0),
            kept_by=reading.kept(),
            allocators=[name for name, flag in allocators.items() if state.flags & flag],
            unmeasured=unmeasured,
        )
    return _from_samples_alone(recording) if was_killed else None


def _from_samples_alone(recording: Recording) -> RssReading | None:
    """For a process that was killed in its first large block, before any reading."""
    state, parts = recording.state, _sampled_now(recording)
    unmeasured = (live := sum(parts.values())) - state.rss
    if not (state.rss and _LEAST_UNMEASURED <= unmeasured <= LARGEST // 4):
        return None
    return RssReading(live, parts, 0, recording.duration / 1e9, live, {}, [], unmeasured)
