"""What a recording's sections hold, as `_native/sampler/layout.h` lays them out."""

import struct
from collections.abc import Iterable
from enum import IntEnum, IntFlag
from typing import NamedTuple

from devheap.errors import InvalidProfile

MAGIC = b"devheap recording"
VERSION = 3
LARGEST = 2**63 - 1
"""The largest number that every file that we write can hold."""
CUT_OFF = "this recording is cut off; copy the file again"


class Kind(IntEnum):
    TEXT = 0
    FRAMES = 1
    NODES = 2
    CHANGES = 3
    STATE = 4
    FACTS = 5
    POINTS = 6
    RSS = 7
    BLOCKS = 9
    CPU_SUMMARY = 10
    CPU_LOG = 11
    TRACE = 12


class Flag(IntFlag):
    SEALED = 1
    FOLDED = 2
    LOST_HOOKS = 4
    NATIVE = 8
    COMPLAINED = 16
    ABANDONED = 32
    ENDED = 64
    EXEC = 128
    FORKED = 256
    FREE_LISTS = 512
    ARROW = 1 << 10
    JEMALLOC = 1 << 11
    ARROW_UNKNOWN = 1 << 12
    JEMALLOC_UNKNOWN = 1 << 13
    IN_CALL = 1 << 14
    NATIVE_FRAMES = 1 << 15
    NO_STACKS = 1 << 16
    NO_LABELS = 1 << 17
    NO_PAGE_MAP = 1 << 18
    ONLY_NUMPY = 1 << 20


class Memory(IntEnum):
    PYTHON = 0
    FRAMES = 1
    MALLOC = 2
    MAPPING = 3
    LIBRARY = 4
    PAGES = 5


LABEL_COUNTER = 254
"""In place of a `Memory`: the node's `live` is how often its one label has been entered."""


class State(NamedTuple):
    flags: int
    pid: int
    parent: int
    interval: int
    depth: int
    start_date: int
    start_time: int
    duration: int
    live: int
    peak: int
    peak_stamp: int
    activity: int
    rss: int
    peak_rss: int
    last_call: int
    history_edits: int
    point_stamp: int
    highest: int
    highest_rss: int
    dropped_peaks: int
    highest_dropped: int
    saved_time: int
    last_full_collection: int


class Node(NamedTuple):
    parent: int
    frame: int
    labels: int
    memory: int
    is_collected: int
    live: int
    live_count: int
    live_variance: float
    allocated: int
    allocated_count: int
    allocated_variance: float
    peak: int
    peak_count: int
    peak_variance: float
    stamp: int
    untouched: int
    floor: int
    next_changed: int
    point_stamp: int


class Point(NamedTuple):
    time: int
    activity: int
    live: int
    rss: int
    change_end: int
    highest: int
    highest_rss: int
    is_regular: int
    threads: int


STATE_LAYOUT = f"{len(State._fields)}Q"
NODE_LAYOUT = "3I2H" + "QQd" * 3 + "2Q8xQ2I"
POINT_LAYOUT = "7Q2I"


class Section(NamedTuple):
    entry_size: int
    data: memoryview


def packed(layout: str, entries: Iterable[tuple[int, ...]]) -> Section:
    entry = struct.Struct(f"<{layout}")
    return Section(entry.size, memoryview(b"".join(entry.pack(*each) for each in entries)))


def part_of(image: memoryview, offset: int, size: int) -> memoryview:
    if size and offset + size > len(image):
        raise InvalidProfile(CUT_OFF)
    return image[offset : offset + size]


def damaged(what: str) -> InvalidProfile:
    return InvalidProfile(f"this recording's {what} is damaged")
