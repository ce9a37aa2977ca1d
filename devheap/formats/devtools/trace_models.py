"""Chrome's trace format, as far as the Performance panel and we read it. Times are microseconds."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, RootModel, Tag

from devheap.formats.devtools.cpu_profile_models import CpuDevheapKey, Time
from devheap.formats.devtools.cpu_profile_rules import link_nodes
from devheap.formats.devtools.faults import Fault
from devheap.formats.devtools.wire import Count, Size, WireModel, shape_faults
from devheap.model.class_statistics import AGE_COUNT


class _Event(WireModel):
    cat: str = ""
    ph: Annotated[str, Field(min_length=1, max_length=1, description="The phase.")]
    pid: int
    tid: int = 0
    ts: Time = 0
    dur: Size | None = None


class Page(WireModel):
    """DevTools draws only the processes that a page names, and only if `url` is a URL."""

    frame: str
    url: Annotated[str, Field(pattern=r"^([A-Za-z][A-Za-z0-9+.-]*:|$)")]
    process_id: int | None = None


class Pages(WireModel):
    frames: list[Page] = Field(default_factory=list)


class StartArgs(WireModel):
    data: Pages


class StartEvent(_Event):
    """Time zero."""

    name: Literal["TracingStartedInBrowser"]
    args: StartArgs


class TraceCallFrame(WireModel):
    """A call frame, from which whatever is unknown may be left out."""

    function_name: str
    script_id: str | int = 0
    url: str = ""
    line_number: int = -1
    column_number: int = -1


class TraceNode(WireModel):
    id: int
    call_frame: TraceCallFrame
    parent: int | None = None


class ChunkProfile(WireModel):
    """Nodes that earlier chunks did not have, and the node ids of samples."""

    nodes: list[TraceNode] = Field(default_factory=list)
    samples: list[int] = Field(default_factory=list)


class Chunk(WireModel):
    cpu_profile: ChunkProfile | None = None
    time_deltas: list[Time] = Field(default_factory=list)


class ChunkArgs(WireModel):
    data: Chunk


class ProfileEvent(_Event):
    """A `Profile` begins one thread's CPU samples, and `ProfileChunk`s with its id hold them."""

    name: Literal["Profile", "ProfileChunk"]
    id: str | int
    args: ChunkArgs


class Counters(WireModel):
    js_heap_size_used: Size | None = None


class CountersArgs(WireModel):
    data: Counters


class CountersEvent(_Event):
    """A point of the memory curve."""

    name: Literal["UpdateCounters"]
    args: CountersArgs


class CollectionArgs(WireModel):
    used_heap_size_before: Size | None = None
    used_heap_size_after: Size | None = None
    generation: Count | None = None
    collected: Count | None = None
    class_statistics: Literal["taken", "skipped"] | None = None


class CollectionEvent(_Event):
    """A collection. A major one is of all generations."""

    name: Literal["MinorGC", "MajorGC"]
    args: CollectionArgs


class WireSpace(WireModel):
    """Bytes in pymalloc's pools, which are its pages. Only `objectSpace` is from before."""

    allocated_space: Count
    object_space: Count
    live_space: Count
    dead_space: Count
    free_space: Count
    page_count: Count


class SizeClass(WireSpace):
    """The pools for one size of block."""

    block_size: Count


class WireClassCounts(WireModel):
    """`generations` counts the live objects by how many full collections they had survived."""

    name: str
    live_count: Count
    live_size: Count
    dead_count: Count
    dead_size: Count
    generations: Annotated[list[Count], Field(min_length=AGE_COUNT, max_length=AGE_COUNT)]


class ClassSnapshot(WireModel):
    collection: Count = Field(description="Its number among the full collections, from 1.")
    cost: Count = Field(description="The CPU time that counting took.")
    heap: WireSpace | None
    size_classes: list[SizeClass]
    classes: list[WireClassCounts]


class SnapshotArgs(WireModel):
    snapshot: ClassSnapshot


class ClassStatisticsEvent(_Event):
    """What one full collection did to each class."""

    name: Literal["ClassStatistics"]
    args: SnapshotArgs


_MODELS: dict[str, type[_Event]] = {
    "TracingStartedInBrowser": StartEvent,
    "Profile": ProfileEvent,
    "ProfileChunk": ProfileEvent,
    "UpdateCounters": CountersEvent,
    "MinorGC": CollectionEvent,
    "MajorGC": CollectionEvent,
    "ClassStatistics": ClassStatisticsEvent,
}


class OtherEvent(_Event):
    """Any event that we do not read."""

    name: str = Field(json_schema_extra={"not": {"enum": [*_MODELS]}})
    args: dict[str, Any] | str = Field(default_factory=dict)


def _model_of(event: Any) -> type[_Event]:
    name = event.get("name") if isinstance(event, dict) else getattr(event, "name", None)
    return _MODELS.get(name, OtherEvent) if isinstance(name, str) else OtherEvent


TraceEvent = Annotated[
    Annotated[StartEvent, Tag("StartEvent")]
    | Annotated[ProfileEvent, Tag("ProfileEvent")]
    | Annotated[CountersEvent, Tag("CountersEvent")]
    | Annotated[CollectionEvent, Tag("CollectionEvent")]
    | Annotated[ClassStatisticsEvent, Tag("ClassStatisticsEvent")]
    | Annotated[OtherEvent, Tag("OtherEvent")],
    Discriminator(lambda event: _model_of(event).__name__),
]


class _Envelope(WireModel):
    trace_events: Annotated[list[Any], Field(min_length=1)]
    devheap: CpuDevheapKey | None = None


class TraceFile(_Envelope):
    """A trace, as the DevTools Performance panel loads it."""

    trace_events: Annotated[list[TraceEvent], Field(min_length=1)]


class AnyTrace(RootModel[TraceFile | list[TraceEvent]]):
    """A trace, or only its events."""


MODEL = AnyTrace


def recognises(document: Any) -> bool:
    if isinstance(document, list):
        return any(isinstance(event, dict) and "ph" in event for event in document[:10])
    return isinstance(document, dict) and "traceEvents" in document


def faults(document: Any, only: str | None = None) -> Iterator[Fault]:
    """`only` is the name of the events to check."""
    is_bare = isinstance(document, list)
    if not is_bare and (wrong := list(shape_faults(_Envelope, document))):
        yield from wrong
        return
    profiles: dict[tuple[int, object], list[tuple[str, Any]]] = {}
    for index, event in enumerate(document if is_bare else document["traceEvents"]):
        if only and not (isinstance(event, dict) and event.get("name") == only):
            continue
        path, model = f"{'$' if is_bare else '$.traceEvents'}[{index}]", _model_of(event)
        if wrong := list(shape_faults(model, event, path)):
            yield from wrong
        elif model is ProfileEvent:
            profiles.setdefault((event["pid"], event["id"]), []).append((path, event))
        elif model is ClassStatisticsEvent:
            for at, counts in enumerate(event["args"]["snapshot"]["classes"]):
                if sum(counts["generations"]) != counts["liveCount"]:
                    where = f"{path}.args.snapshot.classes[{at}].generations"
                    yield Fault(where, "they do not add up to liveCount")
    for events in profiles.values():
        yield from _profile_faults(events)


def _profile_faults(events: list[tuple[str, Any]]) -> Iterator[Fault]:
    if not any(event["name"] == "Profile" for _, event in events):
        yield Fault(f"{events[0][0]}.id", "no Profile event has this id")
    chunks = [(f"{path}.args.data", event["args"]["data"]) for path, event in events]
    nodes = {
        f"{path}.cpuProfile.nodes[{at}]": node
        for path, chunk in chunks
        for at, node in enumerate((chunk.get("cpuProfile") or {}).get("nodes", ()))
    }
    paths, ids = list(nodes), {node["id"] for node in nodes.values()}
    links = [{"id": node["id"], "parent": node.get("parent")} for node in nodes.values()]
    for path, message in link_nodes(links)[1]:
        position, _, key = path.removeprefix("$.nodes[").partition("]")
        yield Fault(paths[int(position)] + key, message)
    for path, chunk in chunks:
        samples = (chunk.get("cpuProfile") or {}).get("samples", [])
        if len(deltas := chunk.get("timeDeltas", ())) != len(samples):
            yield Fault(
                f"{path}.timeDeltas", f"it has {len(deltas)} items for {len(samples)} samples"
            )
        for missing in sorted(set(samples) - ids):
            where = f"{path}.cpuProfile.samples[{samples.index(missing)}]"
            yield Fault(where, f"no node has id {missing}")
