"""jemalloc's `heap_v2` dumps, as written or with `jeprof --raw`'s table of names in front.

heap_v2/524288              the mean bytes between samples
@ 0x7f97 0x55e8             a stack, leaf first
  t*: 2: 4096 [9: 18432]    live and [allocated], over all threads
  t0: ...                   the same for each thread
"""

import re

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.formats.support.heap_dump import MAP_HEADINGS, PAIRS, HeapDump, Record, parse_addresses
from devheap.model.profile import Profile

_HEADER = re.compile(r"heap_v2/(\d+)")
_ALL_THREADS = re.compile(rf"t\*:\s*{PAIRS}")
# Single threads, the age of each block in newer versions, and comments.
_IGNORED = re.compile(r"t\d+:|f:|#")


def detect(source: Source) -> bool:
    lines = source.head_lines[:5]
    if "--- symbol" in lines:
        return True  # After the formats that can follow such a table have declined.
    return any(_HEADER.match(line) for line in lines)


def read(source: Source) -> Profile:
    dump, lines = HeapDump(), source.lines()
    dump.rate = int(dump.find_header(lines, _HEADER)[1])
    addresses = None
    for line in map(str.lstrip, lines):
        if line.startswith(MAP_HEADINGS):
            dump.read_map(lines)
        elif line.startswith("@") and addresses is None:
            addresses = parse_addresses(line[1:])
        elif found := _ALL_THREADS.match(line):
            if addresses is not None:  # The first has no stack: it sums up the rest.
                dump.records.append(Record(tuple(map(int, found.groups())), addresses))
            addresses = None
        elif not _IGNORED.match(line):
            raise InvalidProfile(
                "this should be `@ 0x…` and then `t*: 2: 4096 [0: 0]`; "
                "the file is damaged or cut off"
            )
    if addresses is not None or (source.ends_mid_line and not dump.has_map):
        raise InvalidProfile("the file is cut off in the middle of a stack; record it again")
    notes = [] if dump.has_map else ["it ends without a memory map, so it may be cut off"]
    accumulates = any(record.numbers[3] for record in dump.records)
    return dump.profile(["live", "allocated"] if accumulates else ["live"], notes)
