"""Which lines' blocks are likely to keep an allocator from giving its free memory back."""

from collections import Counter

from devheap.model.frames import CallFrame
from devheap.model.profile import MEMORY_KIND, Profile, label_value
from devheap.questions.answer import Place
from devheap.questions.grouping import Grouping

_LARGEST_IN_PYMALLOC, _LARGEST_SMALL_BLOCK = 512, 2**15
_MOST_LINES = 3


def find_survivors(profile: Profile, allocator: str) -> list[Place]:
    """The lines with the most small live blocks in it, apart from imports, which lie together."""
    if allocator not in ("pymalloc", "malloc") or not (live := profile.live) or not live.counts:
        return []
    imports = {n for n, frame in enumerate(profile.frames) if "<frozen importlib" in frame.url}
    grouping, blocks = Grouping(profile, "own"), Counter[int]()
    for entry, (size, count) in enumerate(zip(live.values, live.counts, strict=True)):
        if count <= 0 or size > _LARGEST_SMALL_BLOCK * count:
            continue
        is_python = label_value(profile.labels_of(entry), MEMORY_KIND) == "python"
        is_in_pymalloc = is_python and size <= _LARGEST_IN_PYMALLOC * count
        if is_in_pymalloc == (allocator == "pymalloc") and imports.isdisjoint(
            profile.stacks[entry]
        ):
            blocks[grouping.of_entry[entry]] += count
    most = [row for row, count in blocks.most_common(_MOST_LINES) if count >= blocks.total() / 8]
    return [Place.of(CallFrame(*grouping.keys[row][:3])) for row in most if grouping.keys[row].line]
