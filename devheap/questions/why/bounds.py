"""Whether the container that holds an object has a limit, and how full it is."""

import re
from typing import NamedTuple

from devheap.model.object_graph import EdgeType, ObjectGraph
from devheap.questions.why.retention import Routes

# As cachetools, urllib3, queue and their like name it.
_BOUND_ATTRIBUTE = re.compile(r"(_[A-Za-z]+_)?_?max_?(size|len|entries)")
_MOST_ATTRIBUTES = 64
_MOST_STEPS = 64


class Bound(NamedTuple):
    most_items: int | None = None
    items: int | None = None


def bound_above(routes: Routes, node: int) -> Bound:
    """Of the nearest bounded container that holds the node, unless an unbounded list or dict lies
    between: a queue of ten lists does not limit what those lists hold."""
    graph, collections = routes.graph, list[int]()
    for _ in range(_MOST_STEPS if graph.is_python else 0):
        if not 0 < (node := routes.parents[node]) < len(graph.types):
            break
        if (bound := graph.facts.bounds.get(node)) is not None:
            return Bound() if collections else Bound(bound, _count_items(graph, node))
        if (bound := _bound_attribute(graph, node)) is not None:
            is_storage = len(collections) == 1
            return Bound(bound, _count_items(graph, collections[0])) if is_storage else Bound()
        collections += [node] * is_large_collection(graph, node)
    return Bound()


def is_large_collection(graph: ObjectGraph, node: int) -> bool:
    """A small one is taken to be a record, such as a request's JSON."""
    return len(graph.edges_of(node)) > _MOST_ATTRIBUTES and graph.name_of(node)[:1] != "<"


def _count_items(graph: ObjectGraph, node: int) -> int:
    edges = graph.edges_of(node)
    internal = (graph.edge_name(e) for e in edges if graph.edge_types[e] == EdgeType.INTERNAL)
    entries = sum(name in ("(key)", "(item)", "(cached key)") for name in internal)
    return entries or graph.edge_types.count(EdgeType.ELEMENT, edges.start, edges.stop)


def _bound_attribute(graph: ObjectGraph, node: int) -> int | None:
    if graph.name_of(node) == "dict" or graph.name_of(node).startswith("<"):
        return None
    for edge in graph.edges_of(node)[-_MOST_ATTRIBUTES:]:
        target = graph.targets[edge]
        if graph.edge_types[edge] == EdgeType.PROPERTY and graph.type_of(target) == "int":
            value = graph.name_of(target)
            if _BOUND_ATTRIBUTE.fullmatch(graph.edge_name(edge)) and re.fullmatch(
                "[0-9]{1,18}", value
            ):
                return int(value) or None
    return None
