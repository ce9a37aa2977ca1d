"""What a `.cpuprofile` must hold beyond its shape. A fault is a JSON path and a message."""

from collections.abc import Iterator
from typing import Any

_Fault = tuple[str, str]


def link_nodes(nodes: list[Any]) -> tuple[list[tuple[int, int | None]], list[_Fault]]:
    """Each node's position and its parent's id, parents first; or the faults in the tree.

    A `.cpuprofile` lists each node's `children`, and a trace names its `parent`.
    """
    faults = []
    positions: dict[int, int] = {}
    for position, node in enumerate(nodes):
        if positions.setdefault(node["id"], position) != position:
            faults.append((f"$.nodes[{position}].id", f"another node has id {node['id']} too"))
    parents: dict[int, int] = {}
    for position, node in enumerate(nodes):
        links = [("children", node["id"], child) for child in node.get("children") or ()]
        if node.get("parent") is not None:
            links.append(("parent", node["parent"], node["id"]))
        for key, parent, child in links:
            path = f"$.nodes[{position}].{key}"
            if parent not in positions or child not in positions:
                faults.append((path, f"no node has id {child if key == 'children' else parent}"))
            elif parents.setdefault(child, parent) != parent:
                faults.append((path, f"node {child} has two parents"))
    if faults:
        return [], faults

    children: dict[int | None, list[int]] = {}
    for number in positions:
        children.setdefault(parents.get(number), []).append(number)
    order = list(children.get(None, ()))
    for number in order:  # Grows as it is walked.
        order += children.get(number, ())
    if len(order) < len(nodes):
        position = min(positions[number] for number in positions.keys() - set(order))
        return [], [(f"$.nodes[{position}]", "its parents form a cycle")]
    return [(positions[number], parents.get(number)) for number in order], []


def sample_faults(document: dict[str, Any]) -> Iterator[_Fault]:
    samples, deltas = document.get("samples") or [], document.get("timeDeltas") or []
    if len(samples) != len(deltas):
        yield "$.timeDeltas", f"it has {len(deltas)} items for {len(samples)} samples"
    missing = set(samples) - {node["id"] for node in document["nodes"]}
    for index, number in enumerate(samples if missing else ()):
        if number in missing:
            missing.remove(number)
            yield f"$.samples[{index}]", f"no node has id {number}"
