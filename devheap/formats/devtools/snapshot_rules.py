"""What a snapshot must hold beyond its shape. Each rule gives the first place that breaks it."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from devheap import columns
from devheap.formats.devtools.faults import Fault
from devheap.formats.devtools.string_table import StringTable
from devheap.model.object_graph import Action, EdgeType

LARGEST_NUMBER = 2**32 - 1
"""DevTools keeps the low 32 bits of anything larger."""
_LARGEST_READ = 2**53
_MOST_BYTES = 2**62

Document = dict[str, Any]
ARRAYS = ("nodes", "edges", "trace_function_infos", "trace_tree", "samples", "locations", "strings")


class _Layout(NamedTuple):
    key: str
    """In `meta`."""
    needed: tuple[str, ...]


_LAYOUTS = {
    "nodes": _Layout("node_fields", ("type", "name", "id", "self_size", "edge_count")),
    "edges": _Layout("edge_fields", ("type", "name_or_index", "to_node")),
    "trace_function_infos": _Layout(
        "trace_function_info_fields", ("name", "script_name", "line", "column")
    ),
    "trace_tree": _Layout(
        "trace_node_fields", ("id", "function_info_index", "count", "size", "children")
    ),
    "samples": _Layout("sample_fields", ("timestamp_us", "last_assigned_id")),
    "locations": _Layout("location_fields", ("object_index", "script_id", "line", "column")),
}
_FLAT = [key for key in _LAYOUTS if key != "trace_tree"]
# A letter for each column of our own tables: n is a node, s a string, and - any number.
_FACT_COLUMNS = {
    **{"allocations": "n---", "bounds": "n-", "disputes": "n-", "frames": "nns--"},
    **{"sources": "ns-", "names": "ns"},
    **{"instructions": "n----", "views": "nn-", "pinned": "n", "orphans": "n---"},
}


def is_array(value: object) -> bool:
    return isinstance(value, list | array | StringTable)


def fields_of(document: Document, key: str) -> list[str]:
    return document["snapshot"]["meta"].get(_LAYOUTS[key].key) or []


def column(document: Document, key: str, name: str, rows: Any = None) -> Any:
    """One field of each row of a flat array; empty if the file has no such field."""
    fields = fields_of(document, key)
    rows = document.get(key, []) if rows is None else rows
    rows = memoryview(rows) if isinstance(rows, array) else rows
    return rows[fields.index(name) :: len(fields)] if name in fields else rows[:0]


def type_names(document: Document, key: str) -> Any:
    listed = document["snapshot"]["meta"][f"{key[:-1]}_types"]
    index = fields_of(document, key).index("type")
    return listed[index] if index < len(listed) else None


def fact_columns(document: Document, key: str) -> list[list[int]]:
    rows, width = (document["snapshot"].get("devheap") or {}).get(key, []), len(_FACT_COLUMNS[key])
    return [rows[index::width] for index in range(width)]


def trace_rows(document: Document) -> Iterator[tuple[Any, ...]]:
    """Each stack's id, function, count, size, children and parent's id, parents first."""
    if not document.get("trace_tree"):
        return
    fields = fields_of(document, "trace_tree")
    pick = itemgetter(*map(fields.index, _LAYOUTS["trace_tree"].needed))
    pending = [(document["trace_tree"], 0)]
    while pending:
        siblings, parent = pending.pop()
        for start in range(0, len(siblings), len(fields)):
            row = pick(siblings[start : start + len(fields)])
            yield *row, parent
            if row[-1]:
                pending.append((row[-1], row[0]))


def _first(values: Sequence[Any], is_wrong: Callable[[Any], bool]) -> int:
    return next(compress(range(len(values)), map(is_wrong, values)))


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= _LARGEST_READ


def item_faults(document: Document) -> Iterator[Fault]:
    for key in _FLAT:
        values = document.get(key, ())
        if not values or getattr(values, "typecode", "") == "I":
            continue
        if set(map(type, values)) != {int} or min(values) < 0 or max(values) > _LARGEST_READ:
            index = _first(values, lambda value: not _is_count(value))
            yield Fault(f"$.{key}[{index}]", "should be a whole number, 0 or more")
    if isinstance(document["strings"], list) and set(map(type, document["strings"])) - {str}:
        index = _first(document["strings"], lambda value: type(value) is not str)
        yield Fault(f"$.strings[{index}]", "should be a string")


def layout_faults(document: Document) -> Iterator[Fault]:
    for key, layout in _LAYOUTS.items():
        fields = fields_of(document, key)
        missing = [name for name in layout.needed if name not in fields]
        if missing and (document.get(key) or key in ("nodes", "edges")):
            yield Fault(f"$.snapshot.meta.{layout.key}", f"it lacks {', '.join(missing)}")
        elif key in ("nodes", "edges") and not isinstance(type_names(document, key), list):
            yield Fault(f"$.snapshot.meta.{key[:-1]}_types", "it should list the types' names")
        elif fields and len(document.get(key, ())) % len(fields):
            count = len(document[key])
            yield Fault(f"$.{key}", f"its {count:,} items do not make rows of {len(fields)}")


def _row_count(document: Document, key: str) -> int:
    return len(document.get(key, ())) // (len(fields_of(document, key)) or 1)


def _wrong_count(document: Document, name: str, key: str) -> Iterator[Fault]:
    said, found = document["snapshot"].get(name, 0), _row_count(document, key)
    if said != found:
        yield Fault(f"$.snapshot.{name}", f"it says {said:,}, but `{key}` holds {found:,}")


def count_faults(document: Document) -> Iterator[Fault]:
    yield from _wrong_count(document, "node_count", "nodes")
    yield from _wrong_count(document, "edge_count", "edges")
    owned = columns.total(column(document, "nodes", "edge_count"))
    if owned != (said := document["snapshot"]["edge_count"]):
        yield Fault("$.nodes", f"their edge counts add up to {owned:,}, not {said:,}")
    if columns.total(column(document, "nodes", "self_size")) > _MOST_BYTES:
        yield Fault("$.nodes", "their sizes add up to more than any heap holds")


def _field_fault(document: Document, key: str, name: str, row: int, message: str) -> Fault:
    fields = fields_of(document, key)
    index = row * len(fields) + fields.index(name)
    return Fault(f"$.{key}[{index}]", f"{name} {document[key][index]} {message}")


def index_faults(document: Document) -> Iterator[Fault]:
    strings, nodes = document["strings"], document["nodes"]
    indexes = [
        ("nodes", "type", type_names(document, "nodes"), "node_types"),
        ("nodes", "name", strings, "strings"),
        ("edges", "type", type_names(document, "edges"), "edge_types"),
        ("edges", "to_node", nodes, "nodes"),
        ("trace_function_infos", "name", strings, "strings"),
        ("trace_function_infos", "script_name", strings, "strings"),
        ("locations", "object_index", nodes, "nodes"),
    ]
    width = len(fields_of(document, "nodes"))
    for key, name, indexed, what in indexes:
        values = column(document, key, name)
        if columns.largest(values) >= len(indexed):
            row = _first(values, len(indexed).__le__)
            yield _field_fault(document, key, name, row, f"lies past the end of `{what}`")
        elif indexed is nodes and columns.quotients(values, width) is None:
            row = _first(values, lambda offset: offset % width > 0)
            yield _field_fault(document, key, name, row, f"is not a multiple of {width}")

    numbered = (EdgeType.ELEMENT.name.lower(), EdgeType.HIDDEN.name.lower())
    is_named = bytes(name not in numbered for name in type_names(document, "edges"))
    names, types = (column(document, "edges", name) for name in ("name_or_index", "type"))
    if columns.largest(names) >= len(strings) and columns.largest(types) < len(is_named):
        rows = columns.where(columns.gather(is_named, types, "B"))
        if columns.largest(names := columns.gather(names, rows, "Q")) >= len(strings):
            row, message = (
                rows[_first(names, len(strings).__le__)],
                "lies past the end of `strings`",
            )
            yield _field_fault(document, "edges", "name_or_index", row, message)


def trace_faults(document: Document) -> Iterator[Fault]:
    width, known = len(fields_of(document, "trace_tree")), {0}
    function_count = _row_count(document, "trace_function_infos")
    for number, function, count, size, children, _ in trace_rows(document):
        if not _is_count(number) or number in known:
            problem = f"the id {number!r:.20} is not a number of its own, above 0"
        elif not _is_count(function) or function >= function_count:
            problem = f"stack {number} names function {function!r:.20}, which is missing"
        elif not _is_count(count) or not _is_count(size):
            problem = f"the count and size of stack {number} should be whole numbers, 0 or more"
        elif not isinstance(children, list) or len(children) % width:
            problem = f"the children of stack {number} should be a list of rows of {width}"
        else:
            known.add(number)
            continue
        yield Fault("$.trace_tree", problem)
        return
    traces = column(document, "nodes", "trace_node_id")
    if len(known) > 1 and not known.issuperset(columns.gather(traces, columns.where(traces), "Q")):
        row = _first(traces, lambda trace: trace not in known)
        yield _field_fault(document, "nodes", "trace_node_id", row, "is not in `trace_tree`")
    if not known.issuperset(fact_columns(document, "allocations")[1]):
        yield Fault("$.snapshot.devheap.allocations", "it names a stack that is missing")


def fact_faults(document: Document) -> Iterator[Fault]:
    ends = {"n": document["snapshot"]["node_count"], "s": len(document["strings"])}
    for key, kinds in _FACT_COLUMNS.items():
        table, path = fact_columns(document, key), f"$.snapshot.devheap.{key}"
        if len(table[0]) != len(table[-1]):
            yield Fault(path, f"its items do not make rows of {len(kinds)}")
            continue
        if key == "instructions":
            pairs = zip(table[2], table[3], strict=True)
            table, kinds = (
                [table[0], [s for action, s in pairs if action <= Action.ATTRIBUTE]],
                "ns",
            )
        for kind, values in zip(kinds, table, strict=True):
            if kind in ends and max(values, default=-1) >= ends[kind]:
                yield Fault(
                    path, f"it names a {'node' if kind == 'n' else 'string'} that is missing"
                )
    if sum(fact_columns(document, "allocations")[2]) > _MOST_BYTES:
        yield Fault("$.snapshot.devheap.allocations", "it adds up to more than any heap holds")


def _count_distinct(values: Sequence[int]) -> int:
    """A set would take 60 bytes for each."""
    if (largest := columns.largest(values)) > 60 * len(values):
        return len(set(values))
    return columns.marked(values, largest + 1).count(1)


def display_faults(document: Document) -> Iterator[Fault]:
    """What we can read, but DevTools refuses or shows wrongly."""
    yield from _wrong_count(document, "trace_function_count", "trace_function_infos")
    order = ["snapshot", *ARRAYS]
    present = [key for key in document if key in order]
    for before, key in pairwise(present):
        if order.index(before) > order.index(key):
            yield Fault(f"$.{key}", f"it must come before `{before}`; DevTools reads them in order")
    if present[-1] == "strings" and (last := list(document)[-1]) != "strings":
        yield Fault(f"$.{last}", "nothing may follow `strings`; move it into `snapshot`")
    for key in ("samples", "locations"):
        if fields_of(document, key) and key not in document:
            yield Fault(f"$.{key}", f"it is required, since `meta` has {_LAYOUTS[key].key}")
    if document["snapshot"].get("trace_function_count") and "trace_tree" not in document:
        yield Fault("$.trace_tree", "it is required, since trace_function_count is not 0")

    for key in _FLAT:
        if columns.largest(document.get(key, ())) > LARGEST_NUMBER:
            index = _first(document[key], LARGEST_NUMBER.__lt__)
            yield Fault(f"$.{key}[{index}]", "it does not fit the 32 bits that DevTools keeps")
    ids = column(document, "nodes", "id")
    if _count_distinct(ids) < len(ids):
        first_rows: dict[int, int] = {}
        row = next(row for row, id in enumerate(ids) if first_rows.setdefault(id, row) != row)
        yield _field_fault(document, "nodes", "id", row, "belongs to an earlier node too")
    for name in _LAYOUTS["samples"].needed:
        pairs = list(pairwise(column(document, "samples", name)))
        if any(later < earlier for earlier, later in pairs):
            row = _first(pairs, lambda pair: pair[1] < pair[0]) + 1
            yield _field_fault(document, "samples", name, row, "is below the one before")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "snapshot" in document


def reading_faults(
    document: Document, shape_faults: Callable[[Document], Iterable[Fault]]
) -> Iterator[Fault]:
    """What would make us misread the file. Each stage relies on those before it."""
    # pydantic would copy the long arrays, and list every wrong item.
    outline: dict[str, Any] = document | {key: [] for key in ARRAYS if is_array(document.get(key))}
    stages = (
        shape_faults(outline),
        item_faults(document),
        layout_faults(document),
        count_faults(document),
        index_faults(document),
        trace_faults(document),
        fact_faults(document),
    )
    for stage in stages:
        if found := list(stage):
            yield from found
            return
