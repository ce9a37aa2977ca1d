"""The user's line that keeps some memory: where the link from its holder was made."""

from array import array
from collections import Counter
from collections.abc import Sequence

from devheap import columns
from devheap.model.frames import CallFrame
from devheap.model.object_graph import ObjectGraph
from devheap.questions.answer import Place
from devheap.questions.why.retention import UNREACHED, Routes
from devheap.questions.why.stacks import Stacks

_MOST_LINKS = 8
_MOST_VOTES = 2000


def kept_at(routes: Routes, container: int, node: int, line: tuple[str, int]) -> Place | None:
    """`container` holds `node`, which `line` allocated, through a chain of links.

    A container's storage grows on the line that adds to it. Failing a sample of that, the nearest
    link tells: by the samples of all that are like it, or by its own code.
    """
    graph, chain = routes.graph, [node]
    while chain[-1] not in (container, 0) and routes.parents[chain[-1]] != UNREACHED:
        chain.append(routes.parents[chain[-1]])
    stacks, allocations = Stacks(graph), graph.allocations
    # For each sample, its ancestor as many steps up as the link is below the container.
    parents = routes.parents
    ancestors = array("I", allocations.nodes)
    is_container = bytearray(len(parents))
    is_container[container] = True
    for depth, link in enumerate(reversed(chain[1:][-_MOST_LINKS:])):
        votes: Counter[CallFrame] = Counter()
        for index in columns.where(columns.gather(is_container, ancestors, "B"))[:_MOST_VOTES]:
            if graph.names[allocations.nodes[index]] == graph.names[link]:
                own = stacks.own_line(allocations.traces[index])
                if own and (depth == 0 or (own.url, own.line) != line):
                    votes[CallFrame(*own[:3])] += allocations.counts[index]
        if votes:
            return Place.of(votes.most_common(1)[0][0])
        if place := _own_code_of(graph, link):
            return place
        ancestors = _parents_of(parents, ancestors)
    return None


def _parents_of(parents: Sequence[int], nodes: columns.Column) -> columns.Column:
    found = columns.gather(parents, nodes)
    if columns.largest(found) == UNREACHED:
        return array("I", (0 if each == UNREACHED else each for each in found))
    return found


def _own_code_of(graph: ObjectGraph, node: int) -> Place | None:
    """Where a closure was defined, or where a traceback's frame or a generator stands."""
    for frame in graph.facts.frames_by_node.get(node, ()):
        if graph.is_own(frame.code) and graph.type_of(node) != "synthetic":
            return Place(graph.name_of(frame.code), frame.file, frame.line)
    code = graph.follow(node, "__code__") if graph.type_of(node) == "closure" else None
    if code and graph.is_own(code):
        return Place(
            graph.name_of(code).rpartition(".<locals>")[0] or "<module>", *graph.facts.sources[code]
        )
    return None
