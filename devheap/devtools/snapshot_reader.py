"""Reads a snapshot into an ObjectGraph. The two long arrays never become lists."""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from devheap.devtools.call_frames import foreign_frame
from devheap.devtools.encoding import decode_strictly, loads
from devheap.devtools.snapshot_models import reading_faults, recognises
from devheap.devtools.snapshot_rules import Document, column, fields_of, trace_rows, type_names
from devheap.errors import InvalidProfile
from devheap.model.object_graph import Column, EdgeType, ObjectGraph, Trace

# Inside a JSON string the quotes would be escaped, so this can only be a key.
_LONG_ARRAY = re.compile(rb'"(nodes|edges)"\s{0,64}:\s{0,64}\[(?=\s{0,64}\d)')
_LONGEST_OPENING = 256
_LONGEST_NUMBER = 2**20

NOT_A_SNAPSHOT = (
    "this is not a heap snapshot; `devheap run --snapshot FILE` writes one, "
    "and `devheap top` reads profiles"
)


def read_object_graph(chunks: Iterable[bytes]) -> ObjectGraph:
    document = _parse(iter(chunks))
    if not recognises(document):
        raise InvalidProfile(NOT_A_SNAPSHOT)
    for fault in reading_faults(document):
        raise InvalidProfile(f"{fault}; the snapshot is damaged, so take or copy it again")
    return _graph_of(document)


def _parse(chunks: Iterator[bytes]) -> Any:
    outline, arrays, searched = bytearray(), {}, 0
    for chunk in chunks:
        outline += chunk
        while opening := _LONG_ARRAY.search(outline, searched):
            key, searched = opening[1].decode(), opening.end()
            arrays[key], outline[searched:] = _numbers(key, bytes(outline[searched:]), chunks)
        searched = max(searched, len(outline) - _LONGEST_OPENING)
    try:
        document = loads(bytes(outline))
    except InvalidProfile as error:
        # Its line numbers would be those of the outline.
        raise InvalidProfile(re.sub(r"^line \d+, column \d+: ", "", str(error))) from None
    if isinstance(document, dict):
        document |= {key: numbers for key, numbers in arrays.items() if document.get(key) == []}
    return document


def _numbers(key: str, text: bytes, chunks: Iterator[bytes]) -> tuple[Column, bytes]:
    """The numbers up to the closing bracket, and the text from that bracket on."""
    numbers = array("I")
    while True:
        close = text.find(b"]")
        end = close if close >= 0 else text.rfind(b",")
        try:
            if end >= 0:
                numbers = _extended(numbers, text[:end])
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


def _extended(numbers: Column, text: bytes) -> Column:
    values = decode_strictly(b"[%b]" % text)
    if not values or b"e" in text:  # `true` and `false` would pass for numbers.
        raise ValueError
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
    facts = document["snapshot"].get("devheap")
    places = [column(document, "locations", name) for name in ("script_id", "line", "column")]
    located = column(document, "locations", "object_index")
    return ObjectGraph(
        strings=document["strings"],
        type_names=type_names(document, "nodes"),
        types=column(document, "nodes", "type"),
        names=column(document, "nodes", "name"),
        ids=column(document, "nodes", "id"),
        sizes=column(document, "nodes", "self_size"),
        first_edges=array("I", accumulate(column(document, "nodes", "edge_count"), initial=0)),
        edge_types=bytes([ours[type] for type in column(document, "edges", "type")]),
        edge_names=column(document, "edges", "name_or_index"),
        targets=array("I", [offset // width for offset in column(document, "edges", "to_node")]),
        trace_ids=column(document, "nodes", "trace_node_id") or None,
        detachedness=column(document, "nodes", "detachedness") or None,
        traces=_traces(document),
        locations={at // width: tuple(place) for at, *place in zip(located, *places, strict=True)},
        is_python=facts is not None,
        interval=facts and facts.get("interval"),
    )


def _traces(document: Document) -> dict[int, Trace]:
    strings = document["strings"]
    infos = (
        column(document, "trace_function_infos", name)
        for name in ("name", "script_name", "line", "column")
    )
    frames = [
        foreign_frame(strings[name], strings[script], *position)
        for name, script, *position in zip(*infos, strict=True)
    ]
    return {
        number: Trace(frames[function], parent)
        for number, function, parent, _ in trace_rows(document)
    }
