"""The `.cpuprofile` format. Times are microseconds."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from devheap.formats.devtools.cpu_profile_rules import link_nodes, sample_faults
from devheap.formats.devtools.faults import Fault
from devheap.formats.devtools.heap_profile_models import Facts
from devheap.formats.devtools.wire import Count, WireCallFrame, WireModel, shape_faults

Time = Annotated[float, Field(allow_inf_nan=False)]


class PositionTicks(WireModel):
    """The samples taken on one line, which counts from 1."""

    line: int
    ticks: Count


class WireCpuNode(WireModel):
    """A frame in the call tree. `children` holds ids."""

    id: int
    call_frame: WireCallFrame
    hit_count: Count | None = None
    children: list[int] = Field(default_factory=list)
    position_ticks: list[PositionTicks] = Field(default_factory=list)
    deopt_reason: str = ""


class CpuDevheapKey(WireModel):
    """What devheap knows about the run."""

    version: Literal[1]
    facts: Facts
    notes: list[str]


class CpuProfileFile(WireModel):
    """A CPU profile, as the DevTools Performance panel loads it. The root is the first node."""

    nodes: Annotated[list[WireCpuNode], Field(min_length=1)]
    start_time: Annotated[Time, Field(gt=0, description="DevTools refuses a start of 0.")]
    end_time: Time
    samples: list[int] = Field(default_factory=list, description="Node ids.")
    time_deltas: list[Time] = Field(
        default_factory=list, description="The time before each sample. It can be negative."
    )
    devheap: CpuDevheapKey | None = None


MODEL = CpuProfileFile


def recognises(document: Any) -> bool:
    is_object = isinstance(document, dict)
    return is_object and "snapshot" not in document and bool({"nodes", "timeDeltas"} & {*document})


def faults(document: dict[str, Any]) -> Iterator[Fault]:
    if wrong_shapes := list(shape_faults(CpuProfileFile, document)):
        yield from wrong_shapes
        return
    nodes = [{"id": n["id"], "children": n.get("children")} for n in document["nodes"]]
    order, tree_faults = link_nodes(nodes)
    yield from map(Fault._make, tree_faults)
    for position, parent in order:
        if parent is None and position:
            yield Fault(f"$.nodes[{position}]", "it has no parent, and only the first node is root")
    yield from map(Fault._make, sample_faults(document))
    if document["endTime"] < document["startTime"]:
        yield Fault("$.endTime", "it is before startTime")
