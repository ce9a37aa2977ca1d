"""Sorts nodes into the rows of DevTools' Summary. Python's objects go by Python's names."""

import json
from array import array
from collections import Counter
from functools import cache

from devheap import columns
from devheap.columns import Column
from devheap.model.object_graph import EdgeType, ObjectGraph

_BY_TYPE = {
    "hidden": "(system)",
    "code": "(compiled code)",
    "closure": "Function",
    "regexp": "RegExp",
}
PYTHON_NAMES = {
    "(string)": "str",
    "(int)": "int",
    "(float)": "float",
    "(compiled code)": "code",
    "Function": "function",
    "<module>": "module",
    "<class>": "type",
}
NATIVE_MEMORY = "(native memory, estimated)"
"""How the names of those nodes end."""
_LONGEST_SHAPE = 120
_UNKNOWN, _ATTACHED, _DETACHED = range(3)


def classify(graph: ObjectGraph) -> tuple[Column, list[str]]:
    """Each node's class, as an index into the list of names. A name may be there twice."""
    numbers: dict[tuple[str, tuple[int, ...]], int] = {}

    def number(name: str, location: tuple[int, ...] = ()) -> int:
        return numbers.setdefault((name, location), len(numbers))

    def row_number(row: str) -> int:
        return number(PYTHON_NAMES.get(row, row) if graph.is_python else row)

    fixed = [row_number(_BY_TYPE.get(type, f"({type})")) for type in graph.type_names]
    classes = columns.gather(array("I", fixed), graph.types)
    named = graph.nodes_of_type("object", "native")
    their_names, by_name = columns.gather(graph.names, named), columns.filled(len(graph.strings))
    is_used = bytearray(len(graph.strings))
    columns.scatter(b"\1" * len(named), their_names, is_used)
    for name in columns.where(is_used):
        text = graph.strings[name]
        by_name[name] = row_number(_without_attributes(text)) if "<" in text else number(text)
    columns.scatter(columns.gather(by_name, their_names), named, classes)
    if not graph.is_python:
        for node, shape in _shapes_of_plain_objects(graph).items():
            classes[node] = number(shape)
        for node in _detached_nodes(graph):
            classes[node] = number(_without_attributes(f"Detached {graph.name_of(node)}"))
    names = [name for name, _ in numbers]
    for node, location in graph.locations.items():
        if graph.type_of(node) == "object":
            classes[node] = number(names[classes[node]], location)
    return classes, [name for name, _ in numbers]


def _without_attributes(name: str) -> str:
    """`<div class="a">` is a `<div>`, and `<module json>` a `<module>`."""
    for opening in ("<", "Detached <"):
        if name.startswith(opening) and (space := name.find(" ", len(opening))) >= 0:
            return name[:space] + ">"
    return name


def _detached_nodes(graph: ObjectGraph) -> list[int]:
    """The browser's own objects take the state of what holds them, and attached wins."""
    if not graph.detachedness:
        return []
    states = {node: graph.detachedness[node] for node in graph.nodes_of_type("native")}
    for state in (_ATTACHED, _DETACHED):
        reached = [node for node in states if states[node] == state]
        for node in reached:
            for edge in graph.edges_of(node):
                is_plain = graph.edge_types[edge] not in (EdgeType.HIDDEN, EdgeType.WEAK)
                if is_plain and states.get(target := graph.targets[edge]) == _UNKNOWN:
                    states[target] = state
                    reached.append(target)
    return reached


def _shapes_of_plain_objects(graph: ObjectGraph) -> dict[int, str]:
    """JavaScript's `Object`s go by the longest common set of properties that they have."""
    properties = {
        node: tuple(
            graph.edge_name(edge)
            for edge in graph.edges_of(node)
            if graph.edge_types[edge] == EdgeType.PROPERTY
        )
        for node in graph.nodes_of_type("object")
        if graph.name_of(node) == "Object"
    }
    counts = Counter(map(cache(_shape), properties.values()))
    common = [
        shape
        for shape, count in counts.most_common()
        if shape[1] and count >= max(2, len(properties) / 1000)
    ]
    common.sort(key=lambda shape: -len(shape[1]))

    @cache
    def best_shape(names: tuple[str, ...]) -> str:
        has_all = frozenset(names).issuperset
        return next((title for title, needed in common if has_all(needed)), "Object")

    return {node: best_shape(names) for node, names in properties.items()}


def _shape(names: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    title, kept = "", []
    for name in names:
        shown = name if set(name).isdisjoint(",'\"{}") else json.dumps(name, ensure_ascii=False)
        if title and len(title) + 1 + len(shown) > _LONGEST_SHAPE and name != "__proto__":
            break
        if name != "__proto__":
            title += f", {shown}" if title else shown
            kept.append(name)
    return f"{{{title}}}", tuple(kept)
