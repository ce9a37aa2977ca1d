"""The parts of RSS in words, and what to do about each large one."""

from collections.abc import Sequence

from devheap.model.run import RunInfo
from devheap.questions.answer import Place
from devheap.questions.rss import LargePart, Rss
from devheap.render.escaping import printable
from devheap.render.sources import Sources
from devheap.units import format_size

_MEANINGS = {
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
_SEE_LINES = "`devheap top --view live` names the lines."
_ADVICE = {
    "python": _SEE_LINES,
    "native": _SEE_LINES,
    "files": "Not a leak: the kernel takes these pages back when it needs them.",
    "stacks": "A thread keeps the deepest stack that it ever used. Use fewer threads.",
    "copied": (
        "Reading a Python object writes its reference count, and a collection writes to each "
        "container. Call gc.freeze() before the fork, and keep large data in numpy or Arrow arrays."
    ),
    "inherited": "All the workers share this memory, so do not add up their RSS.",
    "unexplained": "It may date from before sampling began, or a library mapped it without libc.",
}
_ADVICE_BY_ALLOCATOR = {
    "pymalloc": (
        "pymalloc reuses it for small objects, but one live object pins an arena of "
        "1 MiB. Do the burst of work in a child process, or set PYTHONMALLOC=malloc and then call "
        "ctypes.CDLL(None).malloc_trim(0)."
    ),
    "malloc": "malloc reuses it. ctypes.CDLL(None).malloc_trim(0) gives most of it back.",
    "arrow": "pyarrow.default_memory_pool().release_unused() gives it back.",
    "jemalloc": (
        "polars gives it back over some seconds, or at once with "
        "_RJEM_MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 in the environment."
    ),
    "libraries": "the allocator that reserved it reuses it.",
}
_FREED_AT_END = (
    "The program freed it as it ended, and `devheap leaks` says whether it had kept growing. "
    "In a longer run, "
)
_FRAGMENTING = (
    "It keeps growing, since new blocks do not fit the holes between those that survive. Reuse the "
    "large buffers, keep fewer small blocks, or try jemalloc through LD_PRELOAD."
)


def meaning_of(name: str, size: int) -> str:
    return _MEANINGS.get(name) or ("not in any other part" if size >= 0 else "counted twice")


def pinned_by(survivors: Sequence[Place], sources: Sources) -> str:
    places = " and ".join(str(sources.of(place)) for place in survivors)
    return f"probably pinned by the small blocks that survive from {places}" if places else ""


def advice(part: LargePart, run: RunInfo) -> str:
    name = f"free in {' or '.join(part.allocators)}" if part.allocators else part.name
    cause = _FREED_AT_END if part.was_freed_at_end else "Not a leak: "
    by_allocator = (_ADVICE_BY_ALLOCATOR.get(each, "") for each in part.allocators)
    text = _ADVICE.get(part.name) or cause + " ".join(by_allocator)
    if part.is_growing:
        text = _FRAGMENTING
    if "malloc" in part.allocators:
        text += " With many threads, MALLOC_ARENA_MAX=2 lets them reuse each other's."
    if pinned := pinned_by(part.survivors, Sources(run, None, with_source=False)):
        text += f" It is {pinned}."
    return printable(f"{name}, {format_size(part.size)}: {text}")


def whose(answer: Rss) -> str:
    return f" of the largest process, {answer.pid}," if answer.processes > 1 else ""


def about_unmeasured(answer: Rss) -> list[str]:
    text = (
        f"The process was killed. This includes {format_size(answer.unmeasured)} that it allocated "
        "just before, and may not have finished writing."
    )
    return [text] * bool(answer.unmeasured)


def rss_as_text(answer: Rss) -> list[str]:
    heading = f"RSS{whose(answer)}{' was' * (answer.processes > 1)} {format_size(answer.rss)}"
    heading += f" (peak {format_size(answer.peak_rss)})" if answer.peak_rss else ""
    heading += f", as last known, {answer.seconds:.1f} s after the start" * answer.is_outdated
    heading += f"; RSS was later {format_size(answer.later_rss)}" if answer.later_rss else ""
    lines = [heading, *about_unmeasured(answer), ""]
    for name, size in answer.rows:
        share = round(100 * size / answer.whole)
        lines.append(f"{format_size(size):>11} {share:>4}%  {name:<12} {meaning_of(name, size)}")
    return lines + [line for part in answer.large_parts for line in ("", advice(part, answer.run))]


def summary_line(answer: Rss | None) -> str | None:
    """One line, if the profile's live total explains too little of RSS."""
    if not answer or answer.is_explained_by_heap:
        return None
    words = {"free": "freed but kept by an allocator", "files": "mapped files"}
    largest = [
        f"{format_size(size)} {words.get(name, name)}"
        for name, size in sorted(answer.rows, key=lambda row: -row[1])[:3]
        if size >= answer.rss / 20
    ]
    when = f" earlier, {answer.seconds:.1f} s after the start" * bool(answer.later_rss)
    line = f"RSS was {format_size(answer.rss)}{when}: {', '.join(largest)}"
    if (untouched := -answer.parts["untouched"]) >= answer.rss / 20:
        line += f", less {format_size(untouched)} that was never written"
    return line
