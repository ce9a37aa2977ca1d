"""The sampling error of a profile whose source did not record it."""

import math

from devheap.model.profile import Blocks, Profile


def block_variance(size: float, weight: float) -> float:
    """What one sampled block adds to the variance: `weight² (1 - p)`, as `p = size / weight`."""
    return max(0.0, float(weight) * (weight - size))


def derive_variances(profile: Profile, interval: float) -> Profile:
    """Fill in each view's variances, given the mean bytes between samples; 1 means exact.

    Without the sampled blocks, a stack's blocks are taken to be of its mean size. Where their
    sizes differ widely, or their number is unknown, that overstates the error.
    """
    for view in profile.views.values():
        if interval <= 1:
            view.variances = [0.0] * len(view.values)
        elif view.blocks:
            view.variances = _from_blocks(view.blocks, len(view.values))
        elif min(view.values, default=0) >= 0:
            counts = view.counts or [0] * len(view.values)
            view.variances = [
                value * _variance_per_byte(value / count if count > 0 else 0, interval)
                for value, count in zip(view.values, counts, strict=True)
            ]
    return profile


def exact(profile: Profile) -> Profile:
    """For a source that records every allocation."""
    return derive_variances(profile, 1)


def _from_blocks(blocks: Blocks, stacks: int) -> list[float]:
    variances = [0.0] * stacks
    for stack, size, weight in zip(blocks.stacks, blocks.sizes, blocks.weights, strict=True):
        variances[stack] += block_variance(size, weight)
    return variances


def _variance_per_byte(size: float, interval: float) -> float:
    return size / math.expm1(min(size / interval, 700)) if size > 0 else interval
