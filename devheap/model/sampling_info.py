"""One view of a heap profile as a call tree with samples, after V8's allocation profile."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from devheap.model.frames import ROOT, CallFrame
from devheap.model.profile import Blocks, Profile


@dataclass(eq=False, slots=True)
class AllocationNode:
    call_frame: CallFrame
    id: int
    self_size: int = 0
    allocations: dict[int, int] = field(default_factory=dict)
    """Block size to the estimated number of blocks."""
    children: dict[CallFrame, "AllocationNode"] = field(default_factory=dict, repr=False)

    def walk(self) -> Iterator["AllocationNode"]:
        """This node and all below it, parents first."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children.values()))


class Sample(NamedTuple):
    """About `count` blocks of `size` bytes; `total_size` is the estimate before rounding."""

    size: int
    count: int  # type: ignore[assignment]
    node_id: int
    ordinal: int
    total_size: int


class SamplingInfo:
    """`head` and `samples` show one view; `profile` keeps all of them, for `devheap.save`.

    A view that keeps only totals has one sample for each node, of that node's mean size.
    """

    def __init__(self, profile: Profile, view: str | None = None) -> None:
        self.profile = profile
        self.view = profile.choose_view(view)

    def __repr__(self) -> str:
        return f"<SamplingInfo {self.view or 'heap'}: {self.total_size:,} bytes>"

    @property
    def total_size(self) -> int:
        return sum(self.profile.views[self.view].values)

    @property
    def head(self) -> AllocationNode:
        return self._tree[0]

    @property
    def samples(self) -> list[Sample]:
        return self._tree[1]

    @cached_property
    def _tree(self) -> tuple[AllocationNode, list[Sample]]:
        frames = [frame.without_address() for frame in self.profile.frames]
        head = AllocationNode(ROOT, 1)
        last_id = 1
        leaves: dict[int, AllocationNode] = {}
        for index, value in enumerate(self.profile.views[self.view].values):
            if not value:
                continue
            node = head
            for frame_index in self.profile.stacks[index]:
                frame = frames[frame_index]
                if (child := node.children.get(frame)) is None:
                    last_id += 1
                    child = node.children[frame] = AllocationNode(frame, last_id)
                node = child
            node.self_size += value
            leaves[index] = node
        return head, self._share_out(leaves)

    def _share_out(self, leaves: dict[int, AllocationNode]) -> list[Sample]:
        samples = []
        # Counts are whole, so carry each remainder to the next sample of that node and size.
        carried: dict[tuple[int, int], int] = {}
        blocks = self.profile.views[self.view].blocks or self._mean_blocks()
        for stack, size, weight, ordinal in zip(*blocks, strict=True):
            if size <= 0 or (node := leaves.get(stack)) is None:
                continue
            owed = weight + carried.get((node.id, size), 0)
            count = max(1, round(owed / size))
            carried[node.id, size] = owed - count * size
            node.allocations[size] = node.allocations.get(size, 0) + count
            samples.append(Sample(size, count, node.id, ordinal, weight))
        return samples

    def _mean_blocks(self) -> Blocks:
        view = self.profile.views[self.view]
        stacks = [index for index, value in enumerate(view.values) if value > 0]
        weights = [view.values[index] for index in stacks]
        counts = view.counts or [1] * len(view.values)
        sizes = [max(1, round(view.values[index] / max(1, counts[index]))) for index in stacks]
        return Blocks(stacks, sizes, weights, range(1, len(stacks) + 1))
