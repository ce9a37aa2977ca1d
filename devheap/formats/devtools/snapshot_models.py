"""The `.heapsnapshot` and `.heaptimeline` format. Unlike the others, its keys are snake_case."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from devheap.formats.devtools import snapshot_rules
from devheap.formats.devtools.faults import Fault
from devheap.formats.devtools.wire import Count, WireModel, shape_faults

Flat = list[Annotated[int, Field(ge=0, le=snapshot_rules.LARGEST_NUMBER)]]
Bytes = Annotated[int, Field(ge=0, le=2**53)]


class SnapshotModel(WireModel):
    model_config = ConfigDict(alias_generator=None)


class SnapshotMeta(SnapshotModel):
    """The layout of the flat arrays. The types of the field `type` are a list of its names."""

    node_fields: list[str]
    node_types: list[list[str] | str]
    edge_fields: list[str]
    edge_types: list[list[str] | str]
    trace_function_info_fields: list[str] | None = None
    trace_node_fields: list[str] | None = None
    sample_fields: list[str] | None = None
    location_fields: list[str] | None = None


class SnapshotFacts(SnapshotModel):
    """Marks a snapshot of Python."""

    version: Literal[1]
    interval: Annotated[int, Field(ge=1, le=2**60)] | None = Field(
        None, description="The mean bytes between the objects that have a stack; 1 is all."
    )
    series: str | None = Field(None, description="Equal where ids can be compared.")
    sequence: Count | None = Field(None, description="Counts the snapshots of a process.")
    rss: Bytes | None = Field(None, description="Resident bytes, without the pages of files.")
    live: Bytes | None = Field(None, description="The sampler's total at this moment.")
    has_native_memory: bool | None = Field(None, description="Whether it could be searched for.")
    allocations: list[Bytes] = Field(
        [],
        description="Rows of node number, trace id, bytes and blocks, scaled up from the samples. "
        "Node 0 stands for no owner. With an interval of 1, objects' own blocks are left out.",
    )
    bounds: list[Bytes] = Field(
        [], description="Rows of node number and a deque's `maxlen` or an lru_cache's `maxsize`."
    )
    pid: Count | None = None
    started: Bytes | None = Field(None, description="The sampler's start, in ms since 1970.")
    peak: Bytes | None = Field(None, description="The sampler's highest total so far.")
    moment: str | None = Field(None, description="`end`, `peak`, `level` or `asked`.")
    command: list[str] = Field([], description="The script, `-m MODULE` or `-c`.")
    frames: list[Bytes] = Field(
        [], description="Rows of node, its code's node, file (a string), offset and line."
    )
    sources: list[Bytes] = Field(
        [], description="Rows of node, file and first line, for the user's own code and modules."
    )
    names: list[Bytes] = Field([], description="Rows of such code's node and a name in it.")
    instructions: list[Bytes] = Field(
        [],
        description="Rows of such a code's node, offset, action, a name or a target, and line. "
        "The actions are read, write, read a global, write one, get an attribute, jump, branch, "
        "stop, end a statement, and handle exceptions up to the offset in the last column.",
    )
    views: list[Bytes] = Field([], description="Rows of a view's node, its base's, and its bytes.")
    pinned: list[Bytes] = Field([], description="Nodes that have more references than edges.")
    disputes: list[Bytes] = Field(
        [], description="Rows of node and native bytes that another object leads to as well."
    )
    orphans: list[Bytes] = Field(
        [], description="Rows of class's node, trace id, references and bytes, for unowned objects."
    )


class SnapshotHeader(SnapshotModel):
    meta: SnapshotMeta
    node_count: Annotated[int, Field(ge=1)]
    edge_count: Count
    trace_function_count: Count = 0
    devheap: SnapshotFacts | None = None


class HeapSnapshotFile(SnapshotModel):
    """DevTools scans the text for these keys, so they must come in this order."""

    snapshot: SnapshotHeader
    nodes: Flat = Field(description="The first node is the root.")
    edges: Flat = Field(description="Grouped by owner. `to_node` is an offset into `nodes`.")
    trace_function_infos: Flat = Field([], description="Lines and columns count from 1.")
    trace_tree: list[Count | list[Any]] = Field(
        [], description="Siblings one after another; `children` is a list of the same form."
    )
    samples: Flat = Field([], description="Each ends a bar of a timeline.")
    locations: Flat = Field([], description="Lines and columns count from 0.")
    strings: list[str]


MODEL = HeapSnapshotFile


recognises = snapshot_rules.recognises


def outline_faults(outline: dict[str, Any]) -> Iterator[Fault]:
    return shape_faults(MODEL, outline)


def faults(document: dict[str, Any]) -> Iterator[Fault]:
    found = list(snapshot_rules.reading_faults(document, outline_faults))
    yield from found or snapshot_rules.display_faults(document)
