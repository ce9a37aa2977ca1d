"""The allocation stacks of a V8 heap snapshot or timeline. `snapshot.meta` lays out its arrays.

`trace_tree` holds all that each stack allocated; an object's `trace_node_id` names its stack.
"""

from typing import Any

from devheap.devtools.call_frames import foreign_frame
from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.model.builder import ProfileBuilder, stack_of
from devheap.model.object_graph import objects_per_sample
from devheap.model.profile import Profile
from devheap.units import format_size


def detect(source: Source) -> bool:
    return source.json_has("snapshot")


def read(source: Source) -> Profile:
    document = source.json
    meta = document["snapshot"]["meta"]
    if not document.get("trace_tree") or "trace_node_id" not in meta["node_fields"]:
        raise InvalidProfile(
            "this snapshot has no allocation stacks; record with `node --track-heap-objects`, "
            "an allocation timeline with stack traces, or `devheap run --snapshot`"
        )
    builder = ProfileBuilder(["live", "allocated"], counted=True)
    source.place = "$.trace_function_infos"
    functions = _functions(builder, document)

    source.place = "$.nodes"
    live: dict[int, list[float]] = {}
    facts = document["snapshot"].get("devheap")
    interval = facts.get("interval") if facts else None
    objects = _columns(document["nodes"], meta["node_fields"], "trace_node_id", "self_size")
    for trace, size in zip(*objects, strict=True):
        if (total := live.get(trace)) is None:
            total = live[trace] = [0, 0]
        weight = objects_per_sample(size, interval) if trace and interval else 1
        total[0] += size * weight
        total[1] += weight
    untracked, _ = live.pop(0, (0, 0))

    source.place = "$.trace_tree"
    fields = meta["trace_node_fields"]
    parents: list[int] = []
    frames: list[int] = []
    pending = [(document["trace_tree"], 0)]
    while pending:
        siblings, parent = pending.pop()
        nodes = _columns(siblings, fields, "id", "function_info_index", "count", "size", "children")
        for number, function, count, size, children in zip(*nodes, strict=True):
            node = len(parents)
            parents.append(parent)
            frames.append(functions[function])
            pending.append((children, node))
            live_size, live_count = live.pop(number, (0, 0))
            if interval:
                live_size, live_count = round(live_size), round(live_count)
            numbers: tuple[Any, ...] = live_size, size, live_count, count
            if not all(type(number) is int and number >= 0 for number in numbers):
                raise InvalidProfile("sizes and counts should be whole numbers, 0 or more")
            if size or live_size:
                builder.add(stack_of(node, parents, frames), *numbers)
    if live:
        raise InvalidProfile(f"an object names stack {next(iter(live))!r:.20}, which is missing")
    if interval and interval > 1:  # The samples stand for the objects that have no stack.
        return builder.build()
    note = f"{format_size(int(untracked))} of live objects have no stack, and are left out"
    return builder.build(notes=[note] if untracked else [])


def _columns(flat: list[Any], fields: list[str], *wanted: str) -> list[list[Any]]:
    if not isinstance(flat, list) or len(flat) % len(fields):
        raise InvalidProfile(f"this should be a list with {len(fields)} numbers for each entry")
    return [flat[fields.index(name) :: len(fields)] for name in wanted]


def _functions(builder: ProfileBuilder, document: dict[str, Any]) -> dict[int, int]:
    """Unlike in call frames, lines and columns count from 1 here."""
    strings = document["strings"]
    fields = document["snapshot"]["meta"]["trace_function_info_fields"]
    infos = _columns(
        document["trace_function_infos"], fields, "name", "script_name", "line", "column"
    )
    functions = {}
    for index, (name, script, line, column) in enumerate(zip(*infos, strict=True)):
        parts = strings[name], strings[script], line, column
        if tuple(map(type, parts)) != (str, str, int, int):
            raise InvalidProfile(f"function {index} has a name or a position of the wrong type")
        functions[index] = builder.frame(foreign_frame(*parts))
    return functions
