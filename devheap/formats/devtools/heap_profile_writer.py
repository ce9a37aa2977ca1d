"""Writes a `.heapprofile`: one view as V8's tree for DevTools, and all of them under `devheap`.

This runs inside the profiled program, so it imports nothing heavier than orjson.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import BinaryIO

from devheap.formats.devtools import own_key
from devheap.formats.devtools.call_frames import to_wire
from devheap.formats.devtools.encoding import dumps
from devheap.model.builder import shared_start
from devheap.model.frames import OTHER, ROOT, TRUNCATED, CallFrame
from devheap.model.profile import Profile, Stack, View

MAX_SHOWN_FRAMES = 5000
"""DevTools opens this many distinct frames in seconds, and four times as many in a minute."""
MAX_SHOWN_DEPTH = 2048
"""DevTools recurses through the tree, and at 3,000 levels sometimes runs out of stack."""


def write_heap_profile(
    profile: Profile, view: str, stream: BinaryIO, keep_all: bool = False
) -> list[str]:
    """Returns notes on what DevTools will not show."""
    numbers = profile.views[view]
    shown = {i: profile.stacks[i] for i, value in enumerate(numbers.values) if value > 0}
    if any(frame.address for frame in profile.frames):
        first: dict[CallFrame, int] = {}
        same = [first.setdefault(f.without_address(), i) for i, f in enumerate(profile.frames)]
        shown = {index: tuple(map(same.__getitem__, stack)) for index, stack in shown.items()}
    frames = [*profile.frames, OTHER, TRUNCATED]
    notes = []
    distinct = len(set().union(*shown.values()))
    if distinct > MAX_SHOWN_FRAMES and not keep_all:
        shown = _fold_lightest(shown, numbers.values, other=frames.index(OTHER))
        notes.append(
            f"DevTools is slow past {MAX_SHOWN_FRAMES:,} distinct frames, so it will show the "
            f"lightest {distinct - MAX_SHOWN_FRAMES + 1:,} as (other); --keep-all shows every one"
        )
    sizes: dict[Stack, int] = {}
    for index, stack in shown.items():
        if len(stack) > MAX_SHOWN_DEPTH:
            stack = shown[index] = (frames.index(TRUNCATED), *stack[1 - MAX_SHOWN_DEPTH :])
        sizes[stack] = sizes.get(stack, 0) + numbers.values[index]

    stream.write(b'{"head":')
    ids = _write_tree(frames, sizes, stream)
    stream.write(b',"samples":')
    stream.write(_samples(numbers, {index: ids[stack] for index, stack in shown.items()}))
    stream.write(b',"devheap":')
    stream.writelines(own_key.encode(profile, view))
    stream.write(b"}\n")
    return notes


def _fold_lightest(stacks: dict[int, Stack], values: list[int], other: int) -> dict[int, Stack]:
    weights: dict[int, int] = {}
    for index, stack in stacks.items():
        value = values[index]
        for frame in set(stack):
            weights[frame] = weights.get(frame, 0) + value
        # Counting self size twice keeps an allocating line ahead of callers that only pass by.
        weights[stack[-1]] += value
    kept = set(sorted(weights, key=weights.__getitem__, reverse=True)[: MAX_SHOWN_FRAMES - 1])
    folded = {}
    for index, stack in stacks.items():
        shorter: list[int] = []
        for is_kept, run in groupby(stack, kept.__contains__):
            shorter += run if is_kept else [other]
        folded[index] = tuple(shorter)
    return folded


def _write_tree(
    frames: Sequence[CallFrame], sizes: dict[Stack, int], stream: BinaryIO
) -> dict[Stack, int]:
    """Sorted stacks visit the tree depth first, so it is written without being built."""

    def opening(frame: CallFrame) -> bytes:
        return b'{"callFrame":%b,"selfSize":' % dumps(to_wire(frame))

    openings = {index: opening(frames[index]) for index in set().union(*sizes)}
    stream.write(opening(ROOT) + b'0,"id":1,"children":[')
    ids = {}
    last_id = 1
    previous: Stack = ()
    for stack in sorted(sizes):
        shared = shared_start(previous, stack)
        parts = [b"]}" * (len(previous) - shared), b","] if shared < len(previous) else []
        for frame in stack[shared:-1]:
            last_id += 1
            parts.append(b'%b0,"id":%d,"children":[' % (openings[frame], last_id))
        ids[stack] = last_id = last_id + 1
        parts.append(b'%b%d,"id":%d,"children":[' % (openings[stack[-1]], sizes[stack], last_id))
        stream.write(b"".join(parts))
        previous = stack
    stream.write(b"]}" * (len(previous) + 1))
    return ids


def _samples(view: View, node_ids: dict[int, int]) -> bytes:
    """As in V8, a sample's size is all that it stands for. Totals give one sample a stack."""
    if blocks := view.blocks:
        columns = zip(blocks.stacks, blocks.weights, blocks.ordinals, strict=True)
    else:
        sizes = [view.values[stack] for stack in node_ids]
        columns = zip(node_ids, sizes, range(1, len(sizes) + 1), strict=True)
    return b"[%b]" % b",".join(
        b'{"size":%d,"nodeId":%d,"ordinal":%d}' % (size, node_ids[stack], ordinal)
        for stack, size, ordinal in columns
        if stack in node_ids
    )
