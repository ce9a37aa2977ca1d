"""Turns a recording of format version 1, which had one fixed header, into today's sections."""

import struct

from devheap.recording.tables import (
    NODE_LAYOUT,
    STATE_LAYOUT,
    Kind,
    Section,
    State,
    packed,
    part_of,
)

_HEADER = struct.Struct("<128x21Q")
_NODE = struct.Struct("<II8Q")
_FRAME_SIZE, _BLOCK_SIZE = 20, 32
UNKNOWN_MEMORY = 255


def upgrade(image: memoryview) -> dict[int, Section]:
    header = _HEADER.unpack(part_of(image, 0, _HEADER.size))
    flags, pid, interval, depth, facts_size = header[1:6]
    live, peak, peak_stamp, _, rss, _, peak_rss = header[14:]
    text, frames, nodes, blocks = (
        Section(size, part_of(image, header[at], size * header[at + 1]))
        for at, size in [(6, 1), (8, _FRAME_SIZE), (10, _NODE.size), (12, _BLOCK_SIZE)]
    )
    state = State._make([0] * len(State._fields))._replace(
        flags=flags, pid=pid, interval=interval, depth=depth, live=live, peak=peak
    )
    state = state._replace(peak_stamp=peak_stamp, rss=rss, peak_rss=peak_rss)
    new_nodes = [
        (*n[:2], 0, UNKNOWN_MEMORY, 0, *n[2:4], 0, *n[4:6], 0, *n[6:8], 0, *n[8:], 0, 0, 0)
        for n in (_NODE.iter_unpack(nodes.data) if nodes.data else ())
    ]
    return {
        Kind.STATE: packed(STATE_LAYOUT, [state]),
        Kind.FACTS: Section(1, part_of(image, _HEADER.size, facts_size)),
        Kind.TEXT: text,
        Kind.FRAMES: frames,
        Kind.NODES: packed(NODE_LAYOUT, new_nodes),
        Kind.BLOCKS: blocks,
    }
