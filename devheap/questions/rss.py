"""What RSS was made of, in words, and what to do about each large part."""

from dataclasses import dataclass
from typing import Any

from devheap.errors import Error
from devheap.model.profile import Profile
from devheap.model.run import RunKind
from devheap.units import format_size

PARTS = {
    "python": "Python objects and frames",
    "native": "in use by C, C++ and Rust code",
    "free": "freed, but kept by an allocator",
    "files": "mapped files and libraries",
    "stacks": "threads' C stacks",
    "copied": "the parent's pages, copied when either side wrote to them",
    "inherited": "the parent's pages, still shared with it",
    "devheap": "the profiler's own tables",
    "untouched": "allocated above but never written, so not in RSS",
}
_LARGE_SHARE, _LARGE_SIZE = 0.15, 16 * 2**20
_WELL_EXPLAINED = 0.8

_SEE_LINES = "`devheap top --view live` names the lines."
_ADVICE = {
    "python": _SEE_LINES,
    "native": _SEE_LINES,
    "files": "Not a leak: the kernel takes these pages back when it needs them.",
    "stacks": "A thread keeps the deepest stack that it ever used. Run fewer, or let them end.",
    "copied": (
        "Reading a Python object writes its reference count, and a collection writes to each "
        "container. Call gc.freeze() before the fork, and keep large data in numpy or Arrow arrays."
    ),
    "inherited": "It takes memory once for all the workers, so do not add up their RSS.",
}
_ADVICE_BY_ALLOCATOR = {
    "pymalloc": (
        "Not a leak: pymalloc reuses it for small objects, but one survivor keeps a whole arena of "
        "1 MiB. Do the burst of work in a child process, or set PYTHONMALLOC=malloc and then call "
        "ctypes.CDLL(None).malloc_trim(0)."
    ),
    "malloc": (
        "Not a leak: malloc reuses it. ctypes.CDLL(None).malloc_trim(0) gives most of it back. "
        "With many threads, MALLOC_ARENA_MAX=2 lets them reuse each other's."
    ),
    "arrow": "Not a leak: pyarrow.default_memory_pool().release_unused() gives it back.",
    "jemalloc": (
        "Not a leak: polars gives it back over some seconds, or at once with "
        "_RJEM_MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 in the environment."
    ),
    "libraries": "Not a leak: the allocator that reserved it reuses it.",
}


@dataclass
class RssParts:
    rss: int
    parts: dict[str, int]
    unexplained: int
    seconds: float
    """When it was measured, since the start."""
    profiled: int
    """The profile's live total at that moment."""
    kept_by: dict[str, int]
    allocators: list[str]

    @classmethod
    def of(cls, profile: Profile) -> "RssParts":
        if (reading := profile.run.rss_parts) is None:
            raise Error(_why_missing(profile))
        return cls(**vars(reading))

    def is_large(self, size: int) -> bool:
        return size >= max(_LARGE_SIZE, _LARGE_SHARE * self.rss)

    def advice(self) -> list[tuple[str, int, str]]:
        """What, how much and what to do, for each large part, largest first."""
        found = [(name, self.parts[name], text) for name, text in _ADVICE.items()]
        for keeper, size in self.kept_by.items():
            names = [keeper] if keeper != "libraries" or not self.allocators else self.allocators
            text = " ".join(_ADVICE_BY_ALLOCATOR.get(name, "") for name in names)
            found.append((f"free in {' or '.join(names)}", min(size, self.parts["free"]), text))
        unseen = "Memory from before the sampler started, or that a library maps without libc."
        found.append(("unexplained", self.unexplained, unseen))
        return sorted((each for each in found if self.is_large(each[1])), key=lambda each: -each[1])


def _why_missing(profile: Profile) -> str:
    if profile.run.kind is RunKind.PROCESS and profile.duration_ns is not None:
        return "its RSS was never read: the process grew too little, or was killed or stuck first"
    return "it does not say what RSS was made of; record one process with `devheap run`"


def _peak(profile: Profile, reading: RssParts) -> int | None:
    """The kernel's own figure for the peak lags behind its count of pages."""
    peak = profile.run.peak_rss
    return max(peak, reading.rss) if peak else None


def as_json(profile: Profile) -> dict[str, Any]:
    reading = RssParts.of(profile)
    return {
        "rss": reading.rss,
        "peak_rss": _peak(profile, reading),
        "unexplained": reading.unexplained,
        "parts": reading.parts,
        "seconds": reading.seconds,
    }


def describe(profile: Profile) -> list[str]:
    reading = RssParts.of(profile)
    peak = _peak(profile, reading)
    heading = f"RSS {format_size(reading.rss)}" + (f" (peak {format_size(peak)})" if peak else "")
    lines = [heading + _about_age(profile, reading), ""]
    rows = [(name, size, PARTS[name]) for name, size in reading.parts.items() if abs(size) >= 2**16]
    rows.sort(key=lambda row: -row[1])
    meaning = "measured by none of these" if reading.unexplained >= 0 else "counted by two of these"
    for name, size, text in [*rows, ("unexplained", reading.unexplained, meaning)]:
        lines.append(
            f"{format_size(size):>11} {round(100 * size / reading.rss):>4}%  {name:<12} {text}"
        )
    for name, size, text in reading.advice():
        lines += ["", f"{name}, {format_size(size)}: {text}"]
    return lines


def _about_age(profile: Profile, reading: RssParts) -> str:
    """A reading is taken when RSS has moved, so an older one may still be right."""
    last = profile.run.rss
    is_unfinished = not profile.run.peak_rss
    has_moved = last and abs(last - reading.rss) > max(2**22, reading.rss / 20)
    if not (is_unfinished or has_moved):
        return ""
    later = f"; RSS was later {format_size(last)}" if last and has_moved else ""
    return f", as last known, {reading.seconds:.1f} s after the start{later}"


def summary_line(profile: Profile) -> str | None:
    """One line, if the profile's live total explains too little of RSS."""
    if not profile.run.rss_parts:
        return None
    reading = RssParts.of(profile)
    explained = reading.profiled + reading.parts["untouched"]
    if explained >= _WELL_EXPLAINED * reading.rss:
        return None
    sizes = sorted(
        {**reading.parts, "unexplained": reading.unexplained}.items(), key=lambda each: -each[1]
    )
    words = {"free": "freed but kept by an allocator", "files": "mapped files"}
    largest = [
        f"{format_size(size)} {words.get(name, name)}"
        for name, size in sizes[:3]
        if size >= reading.rss / 20
    ]
    line = f"RSS was {format_size(reading.rss)}: {', '.join(largest)}"
    if (untouched := -reading.parts["untouched"]) >= reading.rss / 20:
        line += f", less {format_size(untouched)} that was never written"
    return line
