"""Where time went: a call tree and the samples that hit it, in order, after V8's CPU profile."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from devheap.model.frames import ROOT, CallFrame, synthetic
from devheap.model.run import RunInfo

IDLE = synthetic("(idle)")
PROGRAM = synthetic("(program)")
GARBAGE_COLLECTOR = synthetic("(garbage collector)")


@dataclass(slots=True)
class CpuNode:
    call_frame: CallFrame
    parent: int
    """An index into `CpuProfile.nodes`, below this node's own."""
    hit_count: int = 0
    position_ticks: dict[int, int] = field(default_factory=dict)
    """Line number to the samples taken on it."""
    deopt_reason: str = ""


@dataclass(repr=False)
class CpuProfile:
    """Times are microseconds. As in DevTools, a sample lasts until the next, or `end_time`.

    With no samples, the time is shared out by the nodes' hit counts.
    """

    start_time: int = 0
    end_time: int = 0
    nodes: list[CpuNode] = field(default_factory=lambda: [CpuNode(ROOT, 0)])
    samples: list[int] = field(default_factory=list)
    """Indexes into `nodes`."""
    time_deltas: list[int] = field(default_factory=list)
    """The time before each sample: since the one before it, or since `start_time`."""
    run: RunInfo = field(default_factory=RunInfo)
    notes: list[str] = field(default_factory=list)
    _children: dict[tuple[int, CallFrame], int] = field(default_factory=dict, compare=False)
    _last_sample_time: int | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<CpuProfile: {len(self.samples):,} samples, {self.total_time:,} microseconds>"

    @property
    def facts(self) -> dict[str, Any]:
        """`run` as a file holds it."""
        return self.run.to_json()

    def child(self, parent: int, frame: CallFrame) -> int:
        """The index of the node for `frame` under `parent`, which is added if new."""
        index = self._children.setdefault((parent, frame), len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(CpuNode(frame, parent))
        return index

    def node_for(self, stack: Iterable[CallFrame]) -> int:
        """The index of the node for a stack given outermost first."""
        node = 0
        for frame in stack:
            node = self.child(node, frame)
        return node

    def add_sample(self, node: int, duration: int) -> None:
        """Append a sample that begins at `end_time`, and move `end_time` past it."""
        previous = self.start_time if self._last_sample_time is None else self._last_sample_time
        self.samples.append(node)
        self.time_deltas.append(self.end_time - previous)
        self.nodes[node].hit_count += 1
        self._last_sample_time = self.end_time
        self.end_time += duration

    def durations(self) -> list[int]:
        """How long each sample lasts."""
        if not self.samples:
            return []
        last = self.end_time - self.start_time - sum(self.time_deltas)
        return [*self.time_deltas[1:], max(0, last)]

    def self_times(self) -> list[int]:
        """The time in each node, without its children's."""
        if not self.samples:
            hits = sum(node.hit_count for node in self.nodes) or 1
            span = self.end_time - self.start_time
            return [node.hit_count * span // hits for node in self.nodes]
        times = [0] * len(self.nodes)
        for node, duration in zip(self.samples, self.durations(), strict=True):
            times[node] += duration
        return times

    @property
    def total_time(self) -> int:
        return sum(self.self_times())
