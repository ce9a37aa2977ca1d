"""Live memory that no object refers to, by the line that allocated it."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass, field

from devheap.model.object_graph import ObjectGraph
from devheap.questions.why.stacks import AllocationSite, Stacks


@dataclass
class Unowned(AllocationSite):
    """If most of it is Python objects of one class: that class, and their usual number of
    references, none of which the snapshot accounts for."""

    class_name: str | None = field(default=None, metadata={"key": "class"})
    references: int | None = None
    _: KW_ONLY
    is_under_way: bool = False
    """The line that allocated it was still running."""


def find_unowned(graph: ObjectGraph, sizes: Counter[int], limit: int = 0) -> list[Unowned]:
    """From bytes by trace id; the heaviest first."""
    stacks = Stacks(graph)
    kinds: dict[tuple[object, ...], Counter[tuple[int, int]]] = {}
    for class_node, trace, references, size in graph.facts.orphans:
        if trace in sizes:
            kinds.setdefault(stacks.origin(trace)[:3], Counter())[class_node, references] += size
    running = {
        (frame.file, frame.line)
        for frame in (graph.facts.frames if graph.facts.moment in ("peak", "level") else ())
        if graph.type_of(frame.node) == "synthetic"
    }
    rows = []
    for site in stacks.origins(sizes)[: limit or None]:
        line = site.caller or site
        row = Unowned(site.function, site.file, site.line, site.size, caller=site.caller)
        row.is_under_way = (line.file, line.line) in running
        found = kinds.get((site.function or "", site.file or "", site.line), Counter())
        for (class_node, references), size in found.most_common(1):
            if size > site.size / 2:
                row.class_name = graph.name_of(class_node).removeprefix("<class ")[:-1]
                row.references = references
        rows.append(row)
    return rows
