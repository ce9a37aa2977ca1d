"""Packs a profile's stacks and numbers for assets/stacks.js."""

import math
import struct
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import count, filterfalse
from typing import Any

from devheap.model.builder import shared_start
from devheap.model.combining import merge
from devheap.model.frames import CodeType, synthetic
from devheap.model.ownership import Ownership
from devheap.model.profile import Profile, Stack
from devheap.questions.answer import Place
from devheap.render.escaping import printable
from devheap.render.sources import Sources

MOST_STACKS = 120_000
MOST_FRAMES = 4_000_000
"""Over all the stacks."""

_FOLDED = synthetic("(smaller stacks)")


def for_page(profile: Profile) -> tuple[Profile, int]:
    """The profile as the page shows it, and the number of stacks that were folded into one."""
    # Each import puts half a dozen of these between the two lines that matter.
    hidden = {i for i, f in enumerate(profile.frames) if f.url.startswith("<frozen importlib")}
    numbers: dict[int, int] = defaultdict(count().__next__)

    @cache
    def shorten(stack: Stack) -> Stack:
        shown = *filterfalse(hidden.__contains__, stack[:-1]), stack[-1]
        return tuple(map(numbers.__getitem__, shown))

    stacks: list[Stack] = [()] * len(profile.stacks)
    room, folded = MOST_FRAMES, 0
    for rank, index in enumerate(_heaviest_first(profile)):
        stack = profile.stacks[index]
        fits = rank < MOST_STACKS and (room := room - len(shorten(stack))) >= 0
        stacks[index] = shorten(stack if fits else (-1,))
        folded += not fits
    frames = [profile.frames[index] if index >= 0 else _FOLDED for index in numbers]
    shown = replace(profile, frames=frames, stacks=stacks, pprof=None)
    return merge([shown], lambda label: isinstance(label.value, str)), folded


def _heaviest_first(profile: Profile) -> list[int]:
    """By an entry's greatest share of any view. Those that are in none are left out."""
    shares = [0.0] * len(profile.stacks)
    for view in profile.views.values():
        total = sum(view.values) or 1
        shares = list(map(max, shares, map(total.__rtruediv__, view.values)))
    return sorted(filter(shares.__getitem__, range(len(shares))), key=lambda i: -shares[i])


def pack(
    profile: Profile, view: str, sources: Sources, ownership: Ownership
) -> tuple[dict[str, Any], bytes]:
    """The stacks are separate and binary: in JSON they would take twice as long to load."""
    order = sorted(range(len(profile.stacks)), key=profile.stacks.__getitem__)
    label_sets = {labels: n for n, labels in enumerate(dict.fromkeys(profile.labels or [()]))}

    def ordered(column: list[Any] | None) -> list[Any] | None:
        return column and list(map(column.__getitem__, order))

    numbers = _without_shared_starts([profile.stacks[index] for index in order])
    is_wide = len(profile.frames) > 2**16
    data = {
        "isWide": is_wide,
        "unit": profile.unit,
        "view": view,
        **_frames(profile, sources, ownership),
        "labelSets": [
            [(printable(key), printable(str(value))) for key, value, _ in labels]
            for labels in label_sets
        ],
        "labels": [label_sets[profile.labels_of(index)] for index in order],
        "views": {
            name: {
                "values": ordered(each.values),
                "counts": ordered(each.counts),
                "errors": ordered(each.variances and [round(math.sqrt(v)) for v in each.variances]),
            }
            for name, each in profile.views.items()
        },
    }
    return data, struct.pack(f"<{len(numbers)}{'I' if is_wide else 'H'}", *numbers)


def _frames(profile: Profile, sources: Sources, ownership: Ownership) -> dict[str, Any]:
    """Each is its line, then indexes of its function, file, source, package and kind."""
    texts: dict[str, int] = {}
    frames = []
    # Another language's frames are all native, so marking them would be no help.
    has_python = any(frame.code_type == CodeType.PYTHON for frame in profile.frames)
    for frame in profile.frames:
        origin = sources.of(Place.of(frame))
        file = origin.place.removesuffix(f":{frame.line}")
        is_native = has_python and frame.code_type == CodeType.NATIVE
        kind = "own" if ownership.is_own(frame) else "native" if is_native else "library"
        package = printable(ownership.package(frame) or "")
        parts = origin.function, file, origin.source, package, kind
        frames.append([frame.line or 0, *(texts.setdefault(part, len(texts)) for part in parts)])
    return {"texts": list(texts), "frames": frames}


def _without_shared_starts(stacks: list[tuple[int, ...]]) -> list[int]:
    """For each stack: how many frames it shares with the one before, how many follow, and those."""
    packed: list[int] = []
    before: tuple[int, ...] = ()
    for stack in stacks:
        shared = shared_start(before, stack)
        packed += (shared, len(stack) - shared, *stack[shared:])
        before = stack
    return packed
