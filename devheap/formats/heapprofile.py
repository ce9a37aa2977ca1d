"""V8's sampling heap profile: a call tree with bytes in each node, and samples that name nodes.

Our own files also hold every view under a `devheap` key, which is read in place of the tree.
"""

from typing import TYPE_CHECKING, Any

from devheap.errors import InvalidProfile
from devheap.formats.devtools import own_key, own_key_rules
from devheap.formats.devtools.call_frames import from_wire
from devheap.formats.devtools.heap_profile_writer import write_heap_profile
from devheap.formats.devtools.quick_check import surely_fits
from devheap.formats.support import v8_tree
from devheap.model.builder import ProfileBuilder
from devheap.model.profile import Profile

if TYPE_CHECKING:
    from devheap.formats.source import Source

write = write_heap_profile


def detect(source: "Source") -> bool:
    return bool(v8_tree.START.match(source.head)) or (
        not source.is_snapshot and source.json_has("head")
    )


def read(source: "Source") -> Profile:
    key = v8_tree.read_own_key(source.chunks())
    if key is None and (profile := v8_tree.read_tree(source.chunks())):
        return profile
    if (key := key or source.json.get("devheap")) is None:
        return _from_tree(source.json["head"])
    if not surely_fits(key, "heapprofile", "DevheapKey"):
        from devheap.formats.devtools.heap_profile_models import own_key_shape_faults

        for fault in own_key_shape_faults(key := source.json.get("devheap")):
            raise InvalidProfile(str(fault))
    for fault in own_key_rules.faults(key):
        raise InvalidProfile(str(fault))
    return own_key.decode(key)


def peek(source: "Source") -> Profile | None:
    if not v8_tree.START.match(source.head):
        return None
    key = v8_tree.read_own_key(source.chunks(), until=b',"frames":')
    empty = key and key | {"frames": [], "stacks": [], "views": {}}
    return own_key.decode(empty) if surely_fits(empty, "heapprofile", "DevheapKey") else None


def _from_tree(head: Any) -> Profile:
    """The samples are left out: V8 scales them apart from the nodes, and they do not add up."""
    builder = ProfileBuilder()
    frames: list[int] = []
    positions: list[int] = []
    pending = [(head, 0, 0)]
    while pending:
        node, depth, position = pending.pop()
        positions[depth:] = [position]
        try:
            size, children = _parts(node, is_head=not depth)
            if depth:
                frames[depth - 1 :] = [builder.frame(from_wire(node["callFrame"]))]
        except InvalidProfile as fault:
            path = "".join(f".children[{each}]" for each in positions[1:])
            raise InvalidProfile(f"$.head{path}: {fault}") from None
        if size:
            builder.add(frames, size)
        pending += [(children[i], depth + 1, i) for i in reversed(range(len(children)))]
    return builder.build()


def _parts(node: Any, is_head: bool) -> tuple[int, list[Any]]:
    """Its size and children. Ids are not needed, and a missing size or list can only be empty."""
    if not isinstance(node, dict) or not node:
        raise InvalidProfile("should be a node, with callFrame, selfSize and children")
    if not is_head and not isinstance(node.get("callFrame"), dict):
        raise InvalidProfile("its callFrame should be an object")
    size, children = node.get("selfSize"), node.get("children")
    if size is not None and (type(size) not in (int, float) or size < 0):
        raise InvalidProfile("its selfSize should be a number, 0 or more")
    if children is not None and not isinstance(children, list):
        raise InvalidProfile("its children should be a list")
    return round(size or 0), children or []
