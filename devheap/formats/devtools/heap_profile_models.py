"""The `.heapprofile` format, and the rules that a schema cannot state."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, Strict

from devheap.formats.devtools import own_key_rules
from devheap.formats.devtools.faults import Fault
from devheap.formats.devtools.own_key import VERSION
from devheap.formats.devtools.wire import Count, Size, WireCallFrame, WireModel, shape_faults
from devheap.model.profile import MAX_DEPTH

ViewName = Literal["peak", "live", "allocated", ""]
Position = Count | None
CodeType = Literal["python", "inlined", "native", "synthetic"]
Frame = Annotated[tuple[str, str, Position, Position, str, CodeType], Strict(False)]

Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Bytes = Annotated[int, Field(ge=0, lt=2**63)]
Seconds = Annotated[float, Field(ge=0, lt=2**34)]
Address = Annotated[int, Field(ge=0, lt=2**64)]
FrameAddress = Annotated[tuple[Count, Address, Count | None, str, Int64], Strict(False)]
Label = Annotated[tuple[str, str | Int64, str], Strict(False)]
Stack = Annotated[list[Count], Field(min_length=1, max_length=MAX_DEPTH)]


class _NodeFields(WireModel):
    call_frame: WireCallFrame
    self_size: Size
    id: int | None = Field(default=None, description="Unique. Old files have none.")


class HeapNode(_NodeFields):
    """A frame in the call tree, with the bytes allocated in it and not in its children."""

    children: list["HeapNode"]


class HeapSample(WireModel):
    """A sampled allocation. `size` is all that it stands for; `ordinal` rises with time."""

    size: Size
    node_id: int
    ordinal: Size


class WireBlocks(WireModel):
    """Sampled blocks, as columns of equal length, in order of allocation."""

    stacks: list[Count]
    sizes: list[Count]
    weights: list[Count]
    ordinals: list[Count]


class WireView(WireModel):
    """Bytes and numbers of blocks, one for each stack. A count is negative only in a diff."""

    values: list[Count]
    counts: list[int] | None = None
    variances: list[Size] | None = None
    blocks: WireBlocks | None = None


class WireHistory(WireModel):
    """The run at points evenly spaced in bytes allocated. Each series has an item for each."""

    seconds: list[Size]
    activity: list[Count]
    live: list[Count]
    rss: list[Count]
    stacks: list[Count] = Field(description="The stacks that `levels` and `floors` describe.")
    levels: list[list[Count]]
    floors: list[list[Count]]
    highest: list[Count] = Field(default_factory=list, description="Since the point before.")
    highest_rss: list[Count] = Field(default_factory=list)
    counts: dict[str, list[Count]] = Field(
        default_factory=dict, description="By KEY=VALUE, how often that label has been entered."
    )
    collected: list[Count] = Field(
        default_factory=list, description="The stacks of which the collector has freed memory."
    )
    last_full_collection: Size = Field(default=0, description="Seconds since the start.")
    threads: list[Count] = Field(default_factory=list)


class WireCurve(WireModel):
    """The totals at each turn that they took. Each series has an item for each point."""

    seconds: list[Seconds] = Field(min_length=1)
    live: list[Bytes]
    rss: list[Bytes]
    highest: list[Bytes] = Field(description="Since the point before.")
    highest_rss: list[Bytes]


class WireSpike(WireModel):
    """One time that memory rose far above its usual level. Times are since the start."""

    began: Seconds
    top: Seconds
    end: Seconds
    before: Bytes
    peak: Bytes
    rss: Bytes
    ended: Literal["freed", "kept", "killed"]
    stacks: list[Count] = Field(description="The stacks that the other two columns describe.")
    added: list[Bytes] = Field(description="Gained between its beginning and its top.")
    beyond_live: list[Int64] = Field(description="At its top, less what the live view has.")


class WireSpikes(WireModel):
    """The highest and the latest spikes, oldest first, and the least number of others."""

    kept: list[WireSpike]
    dropped: Bytes
    highest_dropped: Bytes


class WireMapping(WireModel):
    """Where a part of an executable file lay in the process."""

    model_config = ConfigDict(alias_generator=None)

    path: str
    start: Address
    limit: Address
    offset: Address
    build_id: str


class WirePeriod(WireModel):
    """What lies between two samples."""

    kind: str
    unit: str
    amount: Int64


class Facts(WireModel):
    """About the run. Any may be missing, and more may be added."""

    model_config = ConfigDict(alias_generator=None)

    interval: Size | None = None
    depth: Count | None = None
    command: list[str] | None = None
    pid: Count | None = None
    cwd: str | None = None
    peak_rss: Count | None = None
    rss: Count | None = None
    library_paths: list[str] | None = None
    own_paths: list[str] | None = None
    source_lines: dict[str, dict[str, str]] | None = None
    ending: Literal["exited", "killed", "running"] | None = None


class DevheapKey(WireModel):
    """Every view of the profile, with nothing folded for display."""

    version: Literal[1, 2, 3]
    view: ViewName = Field(description="The view in `head`. Empty where the source did not say.")
    facts: Facts
    notes: list[str]
    frames: list[Frame] = Field(description="Function, file, line, column, module, code type.")
    stacks: list[Stack] = Field(description="Indexes into `frames`, outermost first.")
    views: dict[ViewName, WireView]
    note_codes: list[str] | None = None
    start_ns: Int64 | None = None
    duration_ns: Int64 | None = None
    period: WirePeriod | None = None
    mappings: list[WireMapping] = Field(default_factory=list)
    addresses: list[FrameAddress] = Field(
        default_factory=list, description="Frame, address, mapping, symbol, function's first line."
    )
    label_sets: list[list[Label]] = Field(default_factory=list, description="Key, value, unit.")
    labels: list[Count] | None = Field(default=None, description="Each stack's label set.")
    history: WireHistory | None = None
    curve: WireCurve | None = None
    spikes: WireSpikes | None = None


class HeapProfileFile(WireModel):
    """A sampling heap profile, as the DevTools Memory panel loads it."""

    head: HeapNode
    samples: list[HeapSample] = Field(default_factory=list)
    devheap: DevheapKey | None = None


# pydantic gives up at 254 levels, so the tree is checked a node at a time.
class _LoneNode(_NodeFields):
    children: list[Any]


class _Top(WireModel):
    head: dict[str, Any]
    samples: list[HeapSample] = Field(default_factory=list)


MODEL = HeapProfileFile

_V8_STACK_DEPTH = 128  # The most nodes that one sample can add.


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "head" in document


def faults(document: dict[str, Any]) -> Iterator[Fault]:
    ids: set[int] = set()
    is_sound = True
    for fault in _tree_faults(document, ids):
        is_sound = False
        yield fault
    key = document.get("devheap")
    if is_sound:
        yield from _sample_faults(document.get("samples", []), ids, from_v8=key is None)
    if key is not None:
        yield from list(own_key_shape_faults(key)) or own_key_rules.faults(key)


def _sample_faults(samples: list[Any], ids: set[int], from_v8: bool) -> Iterator[Fault]:
    """V8 samples its own writing of the tree, and those last samples may name newer nodes."""
    newest = max(ids, default=0)
    born = min((s["ordinal"] for s in samples if s["nodeId"] == newest), default=math.inf)
    for index, sample in enumerate(samples):
        node = sample["nodeId"]
        is_late = from_v8 and 0 < node - newest <= _V8_STACK_DEPTH * (sample["ordinal"] - born)
        if node not in ids and not is_late:
            yield Fault(f"$.samples[{index}].nodeId", f"no node has id {node}")


def _tree_faults(document: dict[str, Any], ids: set[int]) -> Iterator[Fault]:
    """Also collects the nodes' ids."""
    yield from shape_faults(_Top, document)
    if isinstance(document["head"], dict):
        yield from _node_faults(document["head"], ids)


def _node_faults(head: Any, ids: set[int]) -> Iterator[Fault]:
    steps: list[str] = []
    pending = [(head, 0, "$.head")]
    seen: set[int] = set()
    while pending:
        node, depth, step = pending.pop()
        steps[depth:] = [step]
        for fault in shape_faults(_LoneNode, node, ""):
            yield Fault("".join(steps) + fault.path, fault.message)
        if not isinstance(node, dict):
            continue
        if id(node) in seen:  # Only JSON built in memory can do this.
            yield Fault("".join(steps), "this node is in the tree twice")
            continue
        seen.add(id(node))
        if isinstance(number := node.get("id"), int):
            if number in ids:
                yield Fault("".join(steps) + ".id", f"another node has id {number} too")
            ids.add(number)
        if isinstance(children := node.get("children"), list):
            pending += [
                (children[i], depth + 1, f".children[{i}]") for i in reversed(range(len(children)))
            ]


def own_key_shape_faults(key: Any) -> Iterator[Fault]:
    version = key.get("version") if isinstance(key, dict) else None
    if isinstance(version, int) and version > VERSION:
        yield Fault("$.devheap.version", f"format {version} is newer than ours; upgrade devheap")
    else:
        yield from shape_faults(DevheapKey, key, "$.devheap")
