"""V8's sampling heap profile: a call tree with bytes in each node, and samples that name nodes.

Our own files also hold every view under a `devheap` key, which is read in place of the tree.
"""

from typing import TYPE_CHECKING, Any

from devheap.devtools import own_key
from devheap.devtools.call_frames import from_wire
from devheap.devtools.heap_profile_writer import write_heap_profile
from devheap.errors import InvalidProfile
from devheap.model.builder import ProfileBuilder
from devheap.model.profile import Profile

if TYPE_CHECKING:
    from devheap.formats.source import Source

write = write_heap_profile


def detect(source: "Source") -> bool:
    return source.json_has("head")


def read(source: "Source") -> Profile:
    # Not imported above, since writing must not load pydantic.
    from devheap.devtools.heap_profile_models import own_key_faults, tree_faults

    document = source.json
    key = document.get("devheap")
    if fault := next(tree_faults(document, set()) if key is None else own_key_faults(key), None):
        raise InvalidProfile(str(fault))
    return _from_tree(document) if key is None else own_key.decode(key)


def _from_tree(document: dict[str, Any]) -> Profile:
    """The samples are left out: V8 scales them apart from the nodes, and they do not add up."""
    builder = ProfileBuilder()
    path: list[int] = []
    pending = [(document["head"], 0)]
    while pending:
        node, depth = pending.pop()
        if depth:
            path[depth - 1 :] = [builder.frame(from_wire(node["callFrame"]))]
        if size := round(node["selfSize"]):
            builder.add(path, size)
        pending += [(child, depth + 1) for child in reversed(node["children"])]
    return builder.build()
