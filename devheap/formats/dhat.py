"""Valgrind's DHAT and Rust's dhat crate: JSON with totals for each stack, and a table of frames."""

import re

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.formats.support.symbols import valgrind_frame
from devheap.model.builder import ProfileBuilder
from devheap.model.profile import Profile

# Bytes; the number of blocks has `k` added. `mb`, each stack's own maximum, cannot be summed.
_KEYS = {"peak": "gb", "live": "eb", "allocated": "tb"}
_ALLOCATOR = re.compile(r"vgpreload_dhat|vg_replace_malloc|<dhat::Alloc |: __r(ust|g)_\w*alloc")


def detect(source: Source) -> bool:
    return source.json_has("dhatFileVersion")


def read(source: Source) -> Profile:
    document = source.json
    if (version := document["dhatFileVersion"]) != 2:
        raise InvalidProfile(f"this is version {version!r:.20} of DHAT's format; we read 2")
    if (mode := document["mode"]) not in ("heap", "rust-heap"):
        raise InvalidProfile(
            f"DHAT's {mode!r:.20} mode does not count allocations; record with --mode=heap"
        )
    keys = _KEYS if document.get("bklt") else {"allocated": "tb"}
    columns = [*keys.values(), *(key + "k" for key in keys.values())]
    builder = ProfileBuilder(keys, counted=True)
    source.place = "$.ftbl"
    frames = {i: builder.frame(valgrind_frame(text)) for i, text in enumerate(document["ftbl"])}
    allocators = {i for i, text in enumerate(document["ftbl"]) if _ALLOCATOR.search(text)}
    for index, point in enumerate(document["pps"]):
        source.place = f"$.pps[{index}]"
        numbers = [point[column] for column in columns]
        if not all(type(number) is int and number >= 0 for number in numbers):
            raise InvalidProfile("its sizes and counts should be whole numbers, 0 or more")
        stack = point["fs"]
        if not frames.keys() >= set(stack):
            raise InvalidProfile("it names a frame that `ftbl` lacks")
        start = next((i for i, frame in enumerate(stack) if frame not in allocators), 0)
        builder.add((frames[frame] for frame in reversed(stack[start:])), *numbers)
    return builder.build()
