"""Reads a snapshot into an ObjectGraph. The three long arrays never become lists."""

import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

from devheap import columns
from devheap._native import core
from devheap.columns import Column
from devheap.errors import InvalidProfile
from devheap.formats.devtools.call_frames import foreign_frame
from devheap.formats.devtools.encoding import decode_strictly, loads, with_whole_numbers
from devheap.formats.devtools.faults import Fault
from devheap.formats.devtools.quick_check import surely_fits
from devheap.formats.devtools.snapshot_rules import (
    Document,
    column,
    fact_columns,
    fields_of,
    reading_faults,
    recognises,
    trace_rows,
    type_names,
)
from devheap.formats.devtools.string_table import StringTable
from devheap.model.frames import is_windows_path
from devheap.model.object_graph import (
    Action,
    Allocations,
    AllocationStack,
    EdgeType,
    Instruction,
    ObjectGraph,
    PythonFacts,
)

# Inside a JSON string the quotes would be escaped, so this can only be a key.
_LONG_ARRAY = re.compile(rb'"(nodes|edges)"\s{0,64}:\s{0,64}\[(?=\s{0,64}\d)')
_STRINGS = re.compile(rb'"strings"\s{0,64}:\s{0,64}\[')
_LONGEST_OPENING = 256
# malloc keeps and reuses the temporaries of a piece this small, where larger ones fault in anew.
_PIECE = 2**15
_LONGEST_NUMBER = 2**20

NOT_A_SNAPSHOT = (
    "this is not a heap snapshot; `devheap run --snapshot FILE` writes one, "
    "and `devheap top` reads profiles"
)


def read_object_graph(chunks: Iterable[bytes]) -> ObjectGraph:
    document = parse_snapshot(chunks)
    if not recognises(document):
        raise InvalidProfile(NOT_A_SNAPSHOT)
    for fault in reading_faults(document, _outline_faults):
        raise InvalidProfile(f"{fault}; the snapshot is damaged, so take or copy it again")
    return _graph_of(document)


def _outline_faults(outline: Document) -> Iterator[Fault]:
    if not surely_fits(outline, "heapsnapshot"):
        from devheap.formats.devtools.snapshot_models import outline_faults

        yield from outline_faults(outline)


def parse_snapshot(whole: Iterable[bytes], strict: bool = False) -> Any:
    """As JSON, but with compact `nodes`, `edges` and `strings`. `strict` refuses 1 as `1.0`."""
    chunks = (chunk[at : at + _PIECE] for chunk in whole for at in range(0, len(chunk), _PIECE))
    outline, arrays, searched = bytearray(), dict[str, Any](), 0
    for chunk in chunks:
        outline += chunk
        while len(arrays) < 2 and (opening := _LONG_ARRAY.search(outline, searched)):
            key, searched = opening[1].decode(), opening.end()
            arrays[key], outline[searched:] = _numbers(
                key, bytes(outline[searched:]), chunks, strict
            )
        searched = max(searched, len(outline) - _LONGEST_OPENING)
    opening = _STRINGS.search(outline)
    if opening and (strings := StringTable.at(outline, opening.end())):
        arrays["strings"], outline = strings, outline[: opening.end()] + outline[strings.end :]
    try:
        document = loads(bytes(outline))
    except InvalidProfile as error:
        # Its line numbers would be those of the outline.
        raise InvalidProfile(re.sub(r"^line \d+, column \d+: ", "", str(error))) from None
    if isinstance(document, dict):
        with_whole_numbers([v for key, v in document.items() if key != "strings" and not strict])
        document |= {key: numbers for key, numbers in arrays.items() if document.get(key) == []}
    return document


def _numbers(key: str, text: bytes, chunks: Iterator[bytes], strict: bool) -> tuple[Column, bytes]:
    """The numbers up to the closing bracket, and the text from that bracket on."""
    numbers = array("I")
    while True:
        close = text.find(b"]")
        end = close if close >= 0 else text.rfind(b",")
        try:
            if end >= 0:
                numbers = _extended(numbers, text[:end], strict)
            elif len(text) > _LONGEST_NUMBER:
                raise ValueError
        except (ValueError, TypeError, OverflowError):
            raise InvalidProfile(
                f"$.{key}: after item {len(numbers):,} it holds something other than whole "
                "numbers, 0 or more; the snapshot is damaged, so take or copy it again"
            ) from None
        if close >= 0:
            return numbers, text[close:]
        if (chunk := next(chunks, None)) is None:
            raise InvalidProfile(f"$.{key}: the JSON is cut off; record or copy the file again")
        text = text[end + 1 :] + chunk


def _extended(numbers: Column, text: bytes, strict: bool) -> Column:
    if numbers.typecode == "I" and (plain := core.parse_column(text)):
        numbers.frombytes(plain)
        return numbers
    values = decode_strictly(b"[%b]" % text)
    if (types := set(map(type, values))) != {int}:
        if strict or not values or types - {int, float} or any(value % 1 for value in values):
            raise ValueError
        values = list(map(int, values))  # Some tools write 1 as `1.0`.
    try:
        numbers.fromlist(values)
    except OverflowError:  # V8 writes the size of a huge buffer as it is.
        numbers = array("Q", numbers)
        numbers.fromlist(values)
    return numbers


def _graph_of(document: Document) -> ObjectGraph:
    for key in ("nodes", "edges"):
        if isinstance(document[key], list):
            document[key] = array("Q", document[key])
    width = len(fields_of(document, "nodes"))
    ours = [
        EdgeType.__members__.get(name.upper(), EdgeType.INTERNAL).value
        for name in type_names(document, "edges")
    ]
    edge_names = column(document, "edges", "name_or_index")
    targets = columns.quotients(column(document, "edges", "to_node"), width)
    assert targets is not None
    places = [column(document, "locations", name) for name in ("script_id", "line", "column")]
    located = column(document, "locations", "object_index")
    return ObjectGraph(
        strings=document["strings"],
        type_names=type_names(document, "nodes"),
        types=column(document, "nodes", "type"),
        names=column(document, "nodes", "name"),
        ids=column(document, "nodes", "id"),
        sizes=column(document, "nodes", "self_size"),
        first_edges=columns.running_totals(column(document, "nodes", "edge_count"), "I"),
        edge_types=bytes(columns.gather(bytes(ours), column(document, "edges", "type"), "B")),
        edge_names=edge_names,
        targets=targets,
        trace_ids=column(document, "nodes", "trace_node_id") or None,
        detachedness=column(document, "nodes", "detachedness") or None,
        traces=_traces(document),
        locations={at // width: tuple(place) for at, *place in zip(located, *places, strict=True)},
        is_python=document["snapshot"].get("devheap") is not None,
        facts=_facts(document),
    )


def _facts(document: Document) -> PythonFacts:
    written = document["snapshot"].get("devheap") or {}
    rows = Allocations(*(array("Q", each) for each in fact_columns(document, "allocations")))
    plain: tuple[str, ...] = ("interval", "series", "sequence", "rss", "live", "has_native_memory")
    plain += ("pid", "started", "peak", "moment")
    text = document["strings"].__getitem__

    def table(key: str) -> Iterator[tuple[int, ...]]:
        return zip(*fact_columns(document, key), strict=True)

    frames = [array("Q", each) for each in fact_columns(document, "frames")]
    names: dict[int, set[str]] = {}
    for code, name in table("names"):
        names.setdefault(code, set()).add(text(name))
    instructions: dict[int, list[Instruction]] = {}
    for code, offset, action, operand, line in table("instructions"):
        word, target = (text(operand), 0) if action <= Action.ATTRIBUTE else ("", operand)
        instructions.setdefault(code, []).append(Instruction(offset, action, word, target, line))
    return PythonFacts(
        **{key: written.get(key) for key in plain},
        owned=rows.only(columns.where(rows.nodes)),
        unowned=rows.only(columns.where(bytes(not node for node in rows.nodes))),
        bounds=dict(zip(*fact_columns(document, "bounds"), strict=True)),
        disputes=list(table("disputes")),
        command=written.get("command", []),
        frame_columns=frames,
        frame_files={number: text(number) for number in columns.distinct(frames[2])},
        sources={node: (text(file), line) for node, file, line in table("sources")},
        names=names,
        instructions=instructions,
        views={node: (base, size) for node, base, size in table("views")},
        pinned=written.get("pinned", ()),
        orphans=list(table("orphans")),
    )


def _traces(document: Document) -> dict[int, AllocationStack]:
    strings = document["strings"]
    infos = (
        column(document, "trace_function_infos", name)
        for name in ("name", "script_name", "line", "column")
    )
    frames = [
        foreign_frame(strings[name], _with_slashes(strings[script]), *position)
        for name, script, *position in zip(*infos, strict=True)
    ]
    return {
        number: AllocationStack(frames[function], parent, count, size)
        for number, function, count, size, _, parent in trace_rows(document)
    }


def _with_slashes(path: str) -> str:
    return path.replace("\\", "/") if is_windows_path(path) else path
