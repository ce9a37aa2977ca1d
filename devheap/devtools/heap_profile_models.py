"""The `.heapprofile` format, and the rules that a schema cannot state."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, Strict

from devheap.devtools.heap_profile_writer import FORMAT_VERSION
from devheap.devtools.wire import CallFrame, Count, Fault, Size, WireModel, shape_faults
from devheap.model.profile import MAX_DEPTH

ViewName = Literal["peak", "live", "allocated", ""]
Position = Count | None
CodeType = Literal["python", "inlined", "native", "synthetic"]
Frame = Annotated[tuple[str, str, Position, Position, str, CodeType], Strict(False)]


class _NodeFields(WireModel):
    call_frame: CallFrame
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


class Blocks(WireModel):
    """Sampled blocks, as columns of equal length, in order of allocation."""

    stacks: list[Count]
    sizes: list[Count]
    weights: list[Count]
    ordinals: list[Count]


class View(WireModel):
    """Bytes and numbers of blocks, one for each stack. A count is negative only in a diff."""

    values: list[Count]
    counts: list[int] | None = None
    blocks: Blocks | None = None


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


class DevheapKey(WireModel):
    """Every view of the profile, with nothing folded for display."""

    version: Literal[1]
    view: ViewName = Field(description="The view in `head`. Empty where the source did not say.")
    facts: Facts
    notes: list[str]
    frames: list[Frame] = Field(description="Function, file, line, column, module, code type.")
    stacks: list[Annotated[list[Count], Field(min_length=1, max_length=MAX_DEPTH)]] = Field(
        description="Indexes into `frames`, outermost first."
    )
    views: dict[ViewName, View]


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
    for fault in tree_faults(document, ids):
        is_sound = False
        yield fault
    key = document.get("devheap")
    if is_sound:
        yield from _sample_faults(document.get("samples", []), ids, from_v8=key is None)
    if key is not None:
        yield from own_key_faults(key)


def _sample_faults(samples: list[Any], ids: set[int], from_v8: bool) -> Iterator[Fault]:
    """V8 samples its own writing of the tree, and those last samples may name newer nodes."""
    newest = max(ids, default=0)
    born = min((s["ordinal"] for s in samples if s["nodeId"] == newest), default=math.inf)
    for index, sample in enumerate(samples):
        node = sample["nodeId"]
        is_late = from_v8 and 0 < node - newest <= _V8_STACK_DEPTH * (sample["ordinal"] - born)
        if node not in ids and not is_late:
            yield Fault(f"$.samples[{index}].nodeId", f"no node has id {node}")


def tree_faults(document: dict[str, Any], ids: set[int]) -> Iterator[Fault]:
    """The faults that keep `head` from being read. Collects the nodes' ids."""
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


def own_key_faults(key: Any) -> Iterator[Fault]:
    version = key.get("version") if isinstance(key, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        yield Fault("$.devheap.version", f"format {version} is newer than ours; upgrade devheap")
        return
    if wrong_shapes := list(shape_faults(DevheapKey, key, "$.devheap")):
        yield from wrong_shapes
        return
    if key["view"] not in key["views"]:
        yield Fault("$.devheap.view", f"{key['view']!r} is not among the views")
    for index, stack in enumerate(key["stacks"]):
        if max(stack) >= len(key["frames"]):
            yield Fault(f"$.devheap.stacks[{index}]", f"there is no frame {max(stack)}")
    for name, view in key["views"].items():
        yield from _view_faults(view, len(key["stacks"]), f"$.devheap.views.{name}")


def _view_faults(view: dict[str, Any], stacks: int, path: str) -> Iterator[Fault]:
    for column in ("values", "counts"):
        if view.get(column) is not None and len(view[column]) != stacks:
            yield Fault(f"{path}.{column}", f"should have {stacks} items, one for each stack")
    if blocks := view.get("blocks"):
        if len({len(blocks[column]) for column in Blocks.model_fields}) > 1:
            yield Fault(f"{path}.blocks", "its columns differ in length")
        if (last := max(blocks["stacks"], default=-1)) >= stacks:
            yield Fault(f"{path}.blocks.stacks", f"there is no stack {last}")
