"""For memory that a library allocates: the user's line behind it, and the call that takes it."""

from collections import Counter
from typing import NamedTuple

from devheap.model.frames import CallFrame
from devheap.model.ownership import ownership_of
from devheap.model.profile import Profile
from devheap.questions.answer import Place

_MOST = 0.8
_SMALLEST_SHARE = 0.4
_SMALLEST_CALL = 0.25


class LibraryPeak(NamedTuple):
    size: int
    share: float
    line: Place
    calls: list[tuple[Place, int]]
    """For each of its heaviest calls: the deepest function through which nearly all of that call's
    memory passes, and the bytes that do."""


def find_library_peak(profile: Profile, view: str) -> LibraryPeak | None:
    """None unless one line's calls of libraries took much of the view, other than by imports."""
    frames, values = profile.frames, profile.view(view).values
    is_own = ownership_of(profile.run).own_frames(frames)
    below: dict[tuple[str, str, int | None], Counter[tuple[int, ...]]] = {}
    for stack, value in zip(profile.stacks, values, strict=True):
        depths = range(len(stack) - 1, -1, -1) if value > 0 else ()
        depth = next((at for at in depths if is_own[stack[at]]), None)
        calls = () if depth is None else stack[depth + 1 :]
        # Imports and generated code, such as a dataclass's, have names in angle brackets.
        if depth is not None and calls and frames[calls[0]].url[:1] not in "<":
            below.setdefault(frames[stack[depth]][:3], Counter())[calls] += value
    line = max(below, key=lambda each: below[each].total(), default=None)
    total = sum(values)
    if line is None or (size := below[line].total()) < total * _SMALLEST_SHARE:
        return None
    by_call: dict[tuple[str, str], Counter[tuple[int, ...]]] = {}
    for calls, value in below[line].items():
        by_call.setdefault(frames[calls[0]][:2], Counter())[calls] = value
    heavy = (stacks for stacks in by_call.values() if stacks.total() >= size * _SMALLEST_CALL)
    found = sorted((_deepest_shared(frames, stacks) for stacks in heavy), key=lambda each: -each[1])
    return LibraryPeak(size, size / total, Place(*line), found) if found else None


def _deepest_shared(frames: list[CallFrame], stacks: Counter[tuple[int, ...]]) -> tuple[Place, int]:
    through: Counter[tuple[str, str]] = Counter()
    depths: dict[tuple[str, str], int] = {}
    for calls, value in stacks.most_common():
        functions = {frames[frame][:2]: depth for depth, frame in enumerate(calls)}
        through.update(dict.fromkeys(functions, value))
        depths = functions | depths
    shared = (each for each, part in through.items() if part >= stacks.total() * _MOST)
    name, file = max(shared, key=depths.__getitem__)
    return Place(name, file, None), through[name, file]
