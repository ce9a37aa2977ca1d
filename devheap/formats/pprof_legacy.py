"""pprof's older text heap profiles, from Go (`debug=1`), gperftools, tcmalloc and Java.

heap profile: 2: 4096 [9: 18432] @ heap/1048576     live, [allocated], and how it was sampled
2: 4096 [9: 18432] @ 0x4b68b1 0x4b6688              a stack, leaf first
#   0x4b68b0  main.grow+0x30  queue.go:27           Go names its frames; others end with a map
"""

import re
from collections.abc import Iterator

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.formats.support.heap_dump import MAP_HEADINGS, PAIRS, HeapDump, Record, parse_addresses
from devheap.formats.support.symbols import address_frame, native_frame, parse_frame
from devheap.model.frames import CallFrame
from devheap.model.profile import UNLABELLED, Profile
from devheap.units import format_size

_HEADER = re.compile(
    rf"heap profile:\s*{PAIRS}(?:\s*@\s*(?P<kind>\w+)(?:/(?P<rate>\d+))?)?"
    r"|--- (?P<java>heapz|contention|threadz|mutex)"
)
_RECORD = re.compile(rf"{PAIRS}\s*@(.*)")
_JAVA_RECORD = re.compile(r"(\d+)\s+(\d+)\s+@(.*)")
_GO_FRAME = re.compile(r"#\s+0x([0-9a-f]+)(?:$|\s+(\S.*?)\+0x[0-9a-f]+\s+(\S.*))")
_JAVA_RATE = 512 * 1024
_NOT_A_RECORD = "this should be a record like `2: 4096 [9: 18432] @ 0x4b68b1`"


def detect(source: Source) -> bool:
    lines = source.head_lines[:5]
    if "--- symbol" in lines:
        return b"\nheap profile:" in source.data
    return any(line.startswith("heap profile:") or _HEADER.match(line) for line in lines)


def read(source: Source) -> Profile:
    dump, lines = HeapDump(), source.lines()
    header = dump.find_header(lines, _HEADER)
    if header["java"] == "heapz":
        return _read_java(dump, lines)
    if header["java"]:
        raise InvalidProfile(f"this is a {header['java']} profile, which holds no allocations")

    kind, rate = header["kind"] or "heapprofile", int(header["rate"] or 0)
    # Go writes twice its rate.
    dump.rate = {"heap": rate // 2, "heap_v2": rate, "heapz_v2": rate}.get(kind, 0)
    _read_records(dump, lines)
    notes = _check_totals(dump, header, kind, source.ends_mid_line)
    if kind.startswith(("growth", "fragmentation")):
        return dump.profile([UNLABELLED], notes)
    # tcmalloc fills the brackets with zeros, or with a copy of the live numbers.
    is_copy = kind.endswith("_v2") and all(r.numbers[:2] == r.numbers[2:] for r in dump.records)
    is_blank = dump.records and not any(record.numbers[3] for record in dump.records)
    return dump.profile(["live"] if is_copy or is_blank else ["live", "allocated"], notes)


def _read_records(dump: HeapDump, lines: Iterator[str]) -> None:
    for line in map(str.lstrip, lines):
        if line.startswith(MAP_HEADINGS):
            dump.read_map(lines)
        elif line.startswith("#"):
            if dump.records and (found := _GO_FRAME.match(line)):
                dump.records[-1].frames.append(_go_frame(*found.groups()))
        elif found := _RECORD.match(line):
            numbers = tuple(map(int, found.groups()[:4]))
            dump.records.append(Record(numbers, parse_addresses(found[5])))
        else:
            raise InvalidProfile(f"{_NOT_A_RECORD}; the file is damaged or cut off")


def _go_frame(address: str, name: str | None, place: str) -> CallFrame:
    if name is None:
        return address_frame(int(address, 16))
    file, _, line = place.rpartition(":")
    return native_frame(name, file, int(line)) if line.isdecimal() else native_frame(name, place)


def _check_totals(dump: HeapDump, header: re.Match[str], kind: str, mid_line: bool) -> list[str]:
    live, allocated = (
        int(header[column + 1]) - sum(record.numbers[column] for record in dump.records)
        for column in (1, 3)
    )
    if live <= 0 and allocated <= 0:
        return []
    if not dump.has_map and (mid_line or kind == "heapprofile"):
        raise InvalidProfile("the file is cut off: its header counts more than its records")
    if kind != "heapprofile":
        return ["its header counts more than its records do; some may have been cut off"]
    return [
        f"gperftools cut this dump at 1 MiB: {format_size(live)} live and "
        f"{format_size(allocated)} allocated are in no record"
    ]


def _read_java(dump: HeapDump, lines: Iterator[str]) -> Profile:
    """Records are `bytes count @ addresses`, and a table of names follows them."""
    dump.rate = _JAVA_RATE
    for line in map(str.lstrip, lines):
        if found := _JAVA_RECORD.match(line):
            dump.records.append(Record((int(found[2]), int(found[1])), parse_addresses(found[3])))
        elif line.startswith("0x"):
            address, _, name = line.partition(" ")
            dump.symbols[int(address, 16)] = [parse_frame(name.strip())]
        elif "=" not in line and not line.startswith(("#", "---")):
            raise InvalidProfile("this should be a record like `4096 2 @ 0x3 0x4`, or a name")
    return dump.profile(["live"])
