"""What a recording's sections hold, as `_native/sampler/layout.h` lays them out."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

from devheap.errors import InvalidProfile

MAGIC = b"devheap recording"
VERSION = 2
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
    EDITED_NODE = 8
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


class Memory(IntEnum):
    PYTHON = 0
    FRAMES = 1
    MALLOC = 2
    MAPPING = 3
    LIBRARY = 4
    PAGES = 5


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


class Node(NamedTuple):
    parent: int
    frame: int
    labels: int
    memory: int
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
    level: int
    floor: int
    next_changed: int
    is_being_edited: int


STATE_LAYOUT = f"{len(State._fields)}Q"
NODE_LAYOUT = "4I" + "QQd" * 3 + "4Q2I"


class Section(NamedTuple):
    entry_size: int
    data: memoryview


def part_of(image: memoryview, offset: int, size: int) -> memoryview:
    if size and offset + size > len(image):
        raise InvalidProfile(CUT_OFF)
    return image[offset : offset + size]


def damaged(what: str) -> InvalidProfile:
    return InvalidProfile(f"this recording's {what} is damaged")
