"""Shortest paths from a root, written as Python would write them."""

from collections.abc import Iterable
from typing import NamedTuple

from devheap.model.object_graph import EdgeType, ObjectGraph
from devheap.questions.why.retention import UNREACHED, Routes

_ELEMENT = EdgeType.ELEMENT
LONGEST_PATH = 32
_LONGEST_WAY = 200
"""Past this many steps, the rest of a chain gets the same pattern."""


class Step(NamedTuple):
    name: str
    """The bare attribute, key or variable; an index keeps its brackets."""
    text: str
    """As it is written after what comes before: `.rows`, `['a']`, `[3]`."""


Path = tuple[Step, ...]
_ANY_ITEM = Step("[*]", "[*]")
_ANY_THREAD = Step("<thread *>", "<thread *>")
_AND_SO_ON = Step("...", "...")
_UNHELD = Step("(unreachable)", "(unreachable)")


def path_text(path: Path) -> str:
    return "".join(step.text for step in path)


def without_keys(path: Path) -> Path:
    """With `[*]` for each key and index, so that it has none of the program's data."""
    return tuple(_ANY_ITEM if step.text.startswith("[") else step for step in path)


def shortest_path(routes: Routes, node: int) -> Path:
    """A very long path has its middle left out."""
    if routes.parents[node] == UNREACHED:
        return (_UNHELD,)
    way = []
    while node:
        way.append(node)
        node = routes.parents[node]
    way.reverse()
    if len(way) <= LONGEST_PATH:
        return _steps(routes, way)
    kept = LONGEST_PATH // 4
    gap = f"<{len(way) - 2 * kept:,} more steps>"
    return (*_steps(routes, way[:kept]), Step(gap, f".{gap}"), *_steps(routes, way[-kept:]))


def _steps(routes: Routes, way: Iterable[int]) -> Path:
    return tuple(filter(None, (_step_to(routes, node) for node in way)))


def _step_to(routes: Routes, node: int) -> Step | None:
    """None for a link that Python's syntax does not show."""
    graph, owner, edge = routes.graph, routes.parents[node], routes.arrivals[node]
    type, name = graph.edge_types[edge], graph.edge_name(edge)
    if owner == 0:
        name = name if graph.is_python else graph.name_of(node) or name
        return Step(name, name)
    if type == EdgeType.ELEMENT and graph.type_of(owner) == "synthetic":
        return Step(name := _in_brackets(graph, node), f".{name}")
    if type == EdgeType.ELEMENT:
        return Step(f"[{name}]", f"[{name}]")
    if type == EdgeType.HIDDEN:
        return Step(name := _in_brackets(graph, node), f".{name}")
    if not graph.is_python:
        if type == EdgeType.INTERNAL:
            return Step(name := f"<{name.partition(' / ')[0]}>", f".{name}")
        return Step(name, f".{name}" if name.replace("$", "_").isidentifier() else f"[{name!r}]")

    came_by = routes.arrivals[owner]
    if type == EdgeType.CONTEXT:
        scope = "closure" if graph.type_of(owner) == "closure" else "locals"
        return Step(name, f".<{scope}>.{name}")
    if name == "cell_contents" and graph.edge_types[came_by] == EdgeType.CONTEXT:
        return None
    if type == EdgeType.INTERNAL and name.startswith("("):
        return Step(name := f"<{name[1:-1]}>", f".{name}")
    if name == "__self__" and graph.name_of(owner) == "method":
        function = graph.follow(owner, "__func__")
        name = f"<method {graph.name_of(function)}>.{name}" if function else name
    elif _is_followed_by_key(graph, owner, edge):
        return Step(name, name if name.startswith("[") else f"[{name!r}]")
    return Step(name, f".{name}")


def _in_brackets(graph: ObjectGraph, node: int) -> str:
    """What an object is, for a link that has no name."""
    is_value = graph.type_of(node) in ("string", "int", "float")
    name = graph.type_of(node) if is_value else graph.name_of(node) or graph.type_of(node)
    return name if name.startswith("<") else f"<{name}>"


def _is_followed_by_key(graph: ObjectGraph, owner: int, edge: int) -> bool:
    return (
        edge + 1 < graph.first_edges[owner + 1]
        and graph.edge_types[edge + 1] == EdgeType.INTERNAL
        and graph.edge_name(edge + 1) == "(key)"
    )


class PathPatterns:
    """Numbers paths so that those that differ only in keys, indexes or repeats are one."""

    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self.paths: list[Path] = [(), (_UNHELD,)]
        self._of_node = {0: 0}
        self._longer: dict[tuple[int, Step | None], int] = {}

    def number_of(self, node: int) -> int:
        if self.routes.parents[node] == UNREACHED:
            return 1
        way = []
        while (number := self._of_node.get(node)) is None:
            way.append(node)
            node = self.routes.parents[node]
        for distance, node in enumerate(reversed(way)):
            if distance >= _LONGEST_WAY:
                self._of_node.update(dict.fromkeys(way[:-distance], number))
                break
            key = number, self._pattern_step(node)
            if key not in self._longer:
                self._longer[key] = self._extend(*key)
            number = self._of_node[node] = self._longer[key]
        return number

    def _pattern_step(self, node: int) -> Step | None:
        routes, graph = self.routes, self.routes.graph
        owner, type = routes.parents[node], graph.edge_types[routes.arrivals[node]]
        if type == _ELEMENT and owner and graph.type_of(owner) != "synthetic":
            return _ANY_ITEM  # By far the commonest, so its index is not even looked up.
        step = _step_to(routes, node)
        if step and not owner and step.name.startswith("<thread "):
            return step if step.name == "<thread MainThread>" else _ANY_THREAD
        return _ANY_ITEM if step and step.text.startswith("[") else step

    def _extend(self, number: int, step: Step | None) -> int:
        path = self.paths[number]
        if step is None or len(path) > LONGEST_PATH or path[-2:] == (step, _AND_SO_ON):
            return number
        repeats = path[-1:] == (step,) and step != _ANY_ITEM
        self.paths.append((*path, _AND_SO_ON if repeats or len(path) == LONGEST_PATH else step))
        return len(self.paths) - 1
