"""Finds a profile's bytes by a comment that marks the line, as in `x = bytes(99)  # kept`."""

import linecache
import math

import devheap

MIB = 2**20
LEFTOVER = MIB // 4
"""What a line that freed everything may still have. When an arena lands in a new 16 GiB of address
space, pymalloc takes 128 KiB for its map of arenas, and keeps it."""


def is_marked(frame, marker):
    return linecache.getline(frame.url, frame.line or 0).rstrip().endswith(f"# {marker}")


def marked_stacks(source, marker, view=None):
    """(frames, bytes) for each stack through that line. `source` is a file or a SamplingInfo."""
    info = source if isinstance(source, devheap.SamplingInfo) else devheap.load(source, view)
    profile = info.profile
    marked = {index for index, frame in enumerate(profile.frames) if is_marked(frame, marker)}
    return [
        ([profile.frames[index] for index in stack], size)
        for stack, size in zip(profile.stacks, profile.views[view or info.view].values, strict=True)
        if size and not marked.isdisjoint(stack)
    ]


def size_at(source, marker, view=None):
    """The bytes of the marked line, with all that it called."""
    return sum(size for _, size in marked_stacks(source, marker, view))


def names_at(source, marker, view=None):
    """The function names, outermost first, of the heaviest stack through the marked line."""
    frames, _ = max(marked_stacks(source, marker, view), key=lambda pair: pair[1])
    return [frame.function_name for frame in frames]


def standard_error(total, block, interval=32 * 1024):
    """Of the estimate for `total` bytes in blocks of one size, each sampled with chance p."""
    p = -math.expm1(-block / interval)
    return math.sqrt(total * block * (1 - p) / p)


def assert_estimates(estimate, total, block, interval=32 * 1024, slack=0.002):
    """Within four standard errors, and `slack` for what the line allocates besides."""
    assert abs(estimate - total) <= 4 * standard_error(total, block, interval) + slack * total
