"""Turns the sections of a recording of format version 2 into today's."""

import struct

from devheap.recording.tables import NODE_LAYOUT, POINT_LAYOUT, Kind, Section, damaged, packed

EDITED_NODE = 8
"""The section with a copy of the node that was being changed, as it was before."""
_STATE_SIZE, _READING_SIZE = 16 * 8, 35 * 8


def upgrade(sections: dict[int, Section]) -> dict[int, Section]:
    upgraded = dict(sections)
    for kind, size in (Kind.STATE, _STATE_SIZE), (Kind.RSS, _READING_SIZE):
        if kind in sections and len(sections[kind].data) >= size:
            entry = bytes(sections[kind].data[:size]).ljust(2 * size, b"\0")
            upgraded[kind] = Section(len(entry), memoryview(entry))
    before_edit = _entries(sections, EDITED_NODE, NODE_LAYOUT)
    nodes = _entries(sections, Kind.NODES, NODE_LAYOUT)
    nodes = [before_edit[0] if node[-1] and before_edit else node for node in nodes]
    # The stamp of the last point is now 0, which a node has if it has changed since.
    upgraded[Kind.NODES] = packed(NODE_LAYOUT, [(*node[:-1], not node[-2]) for node in nodes])
    points = _entries(sections, Kind.POINTS, "5Q")
    upgraded[Kind.POINTS] = packed(POINT_LAYOUT, [(*each, *each[2:4], True, 0) for each in points])
    return upgraded


def _entries(sections: dict[int, Section], kind: int, layout: str) -> list[tuple[int, ...]]:
    size, data = sections.get(kind, (0, b""))
    if data and size != struct.calcsize(f"<{layout}"):
        raise damaged("list of sections")
    return list(struct.iter_unpack(f"<{layout}", data))
