"""The allocation stacks of a heap snapshot or timeline, as a profile.

`trace_tree` holds all that each stack allocated; an object's `trace_node_id` names its stack.
"""

from collections import Counter

from devheap import columns
from devheap.errors import InvalidProfile
from devheap.formats.object_graphs import read_graph
from devheap.formats.source import Source
from devheap.model.builder import ProfileBuilder, stack_of
from devheap.model.profile import Profile
from devheap.units import format_size


def detect(source: Source) -> bool:
    return source.is_snapshot or source.json_has("snapshot")


def read(source: Source) -> Profile:
    graph = read_graph(source)
    if not graph.traces or graph.trace_ids is None:
        raise InvalidProfile(
            "this snapshot has no allocation stacks; record with `node --track-heap-objects`, "
            "an allocation timeline with stack traces, or `devheap run --snapshot`"
        )
    sizes: Counter[int] = Counter()
    counts: Counter[int] = Counter()
    for allocations in (graph.allocations, graph.facts.unowned):
        for _, number, size, count in zip(*allocations, strict=True):
            sizes[number] += size
            counts[number] += count

    builder = ProfileBuilder(["live", "allocated"], counted=True)
    places, parents, frames = {0: 0}, list[int](), []
    for number, trace in graph.traces.items():
        places[number] = len(parents)
        parents.append(places[trace.parent])
        frames.append(builder.frame(trace.frame))
        if trace.allocated_size or sizes[number]:
            numbers = sizes[number], trace.allocated_size, counts[number], trace.allocated_count
            builder.add(stack_of(places[number], parents, frames), *numbers)
    if (graph.facts.interval or 1) > 1:  # The samples stand for the objects that have no stack.
        return builder.build()
    traced = columns.gather(graph.sizes, columns.where(graph.trace_ids), "Q")
    untracked = columns.total(graph.sizes) - columns.total(traced)
    note = f"{format_size(untracked)} of live objects have no stack, and are left out"
    return builder.build(notes=[note] if untracked else [])
