"""Why the memory that was allocated and the memory that the kernel counts (RSS) differ."""

import os
from typing import NamedTuple

from devheap.model.frames import CallFrame
from devheap.units import format_size

_NEGLIGIBLE = 32 * 2**20


class Residency(NamedTuple):
    at_start: int
    now: int
    in_files: int
    peak: int


def _far_above(larger: int, smaller: int) -> bool:
    return larger - smaller > max(_NEGLIGIBLE, smaller / 2)


def is_about_high_rss(note: str) -> bool:
    return note.startswith(("RSS is", "the peak RSS is"))


def explain_residency(
    live: int, peak: int, rss: Residency, untouched: dict[CallFrame, int], sees_native: bool
) -> list[str]:
    """A note for each wide gap. `untouched` is each line's part of the peak that had no page."""
    notes = []
    never_touched = sum(untouched.values())
    if never_touched > max(_NEGLIGIBLE, peak / 10):
        line = max(untouched, key=untouched.__getitem__)
        place = f"{os.path.basename(line.url)}:{line.line}" if line.url else line.function_name
        notes.append(
            f"{format_size(never_touched)} of the peak was never touched, so it took no memory "
            f"and is not in RSS; most of that is from {place}"
        )
    elif rss.peak and _far_above(peak, rss.peak):
        notes.append(
            "the peak is far above the peak RSS: most likely its pages were never touched, "
            "or were swapped out"
        )

    grown, grown_at_peak = rss.now - rss.at_start, rss.peak - rss.at_start
    in_use_at_peak = peak - never_touched
    if _far_above(grown, live) and rss.in_files > (grown - live) / 2:
        notes.append(
            f"RSS is far above the live total: {format_size(rss.in_files)} of it is mapped files, "
            "such as libraries, which the kernel can take back"
        )
    elif _far_above(grown, live) and not _far_above(grown - rss.in_files, in_use_at_peak):
        notes.append(
            f"RSS is still {format_size(rss.now)}, far above the live total: most likely freed "
            "memory that the allocator keeps for reuse"
        )
    elif _far_above(grown_at_peak - rss.in_files, in_use_at_peak):
        cause = (
            "mapped files, gaps between blocks that the allocator keeps, or a library that "
            "reserves address space and manages it itself"
            if sees_native
            else "native memory, which this profile leaves out"
        )
        notes.append(f"the peak RSS is far above the peak: most likely {cause}")
    return notes
