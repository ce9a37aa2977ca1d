"""Valgrind's massif: snapshots of the heap's size, some with a tree.

A tree's top line is the allocator, its children are the lines that called it, and deeper lines
are their callers. Each is `n<children>: <bytes, children included> <frame>`.
"""

import re
from dataclasses import dataclass, field

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.formats.support.symbols import valgrind_frame
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import synthetic
from devheap.model.profile import Profile
from devheap.units import format_size

BELOW_THRESHOLD = synthetic("(below massif's threshold)")

_NODE = re.compile(r"n(\d+):\s+(\d+)\s*(.*)")
_HEADER_KEYS = ("desc:", "cmd:", "time_unit:")
# `--xtree-memory` writes one snapshot for each kind of number, and not for each moment.
_XTREE_VIEWS = {"curB :": "live", "totB :": "allocated"}
_CUT_OFF = "the file is cut off or damaged"


@dataclass
class _Snapshot:
    number: int
    size: int | None = None
    kind: str | None = None
    tree: list[tuple[int, str]] = field(default_factory=list)
    """Line numbers and lines; only the trees that become views are parsed."""


def detect(source: Source) -> bool:
    return sum(line.startswith(_HEADER_KEYS) for line in source.head_lines[:10]) >= 2


def read(source: Source) -> Profile:
    snapshots = _read_snapshots(source)
    with_trees = [snapshot for snapshot in snapshots if snapshot.kind != "empty"]
    if not with_trees:
        if any(snapshot.size for snapshot in snapshots):
            raise InvalidProfile("no snapshot has a tree; record with --detailed-freq=1")
        return ProfileBuilder(["peak", "live"]).build()

    chosen = {
        view: snapshot
        for snapshot in with_trees
        for label, view in _XTREE_VIEWS.items()
        if label in snapshot.tree[0][1]
    }
    notes = []
    if not chosen:
        peak = max(with_trees, key=lambda snapshot: (snapshot.kind == "peak", snapshot.size))
        live, last = with_trees[-1], snapshots[-1]
        chosen = {"peak": peak, "live": live}
        if live.size != last.size:
            notes.append(
                f"live is snapshot {live.number}, the last with a tree; the program ended with "
                f"{format_size(last.size or 0)} (--detailed-freq=1 gives every snapshot a tree)"
            )
    builder = ProfileBuilder(chosen)
    for view, snapshot in chosen.items():
        _add_tree(builder, source, snapshot, [name == view for name in chosen])
    return builder.build(notes=notes)


def _read_snapshots(source: Source) -> list[_Snapshot]:
    snapshots: list[_Snapshot] = []
    has_header = False
    for line in map(str.lstrip, source.lines()):
        key, _, value = line.partition("=")
        if key == "snapshot":
            if snapshots:
                _check_whole(snapshots[-1])
            snapshots.append(_Snapshot(int(value)))
        elif not snapshots:
            has_header = has_header or line.startswith("time_unit:")
        elif line.startswith("n"):
            snapshots[-1].tree.append((source.line_number, line))
        elif key == "mem_heap_B":
            snapshots[-1].size = int(value)
        elif key == "heap_tree":
            snapshots[-1].kind = value
        elif not (key.isidentifier() and value) and not line.startswith("#"):
            raise InvalidProfile(f"this should be `key=value` or a line of a tree; {_CUT_OFF}")
    if not has_header:
        raise InvalidProfile(f"massif's header has no `time_unit:`; {_CUT_OFF}")
    if snapshots:
        _check_whole(snapshots[-1])
    return snapshots


def _check_whole(snapshot: _Snapshot) -> None:
    has_tree = snapshot.kind in ("detailed", "peak") and snapshot.tree
    if snapshot.size is None or not (has_tree or snapshot.kind == "empty"):
        raise InvalidProfile(f"snapshot {snapshot.number} is incomplete; {_CUT_OFF}")


def _add_tree(
    builder: ProfileBuilder, source: Source, snapshot: _Snapshot, in_view: list[bool]
) -> None:
    path: list[int] = []  # The open nodes' frames, leaf first; the top line has none.
    allocators: set[int] = set()
    children_left: list[int] = []
    bytes_left: list[int] = []
    for index, (source.line_number, line) in enumerate(snapshot.tree):
        if not (node := _NODE.match(line)) or (index and not children_left):
            raise InvalidProfile(f"this does not fit snapshot {snapshot.number}'s tree; {_CUT_OFF}")
        size = int(node[2])
        if index:
            frame = BELOW_THRESHOLD if node[3].startswith("in ") else valgrind_frame(node[3])
            path.append(builder.frame(frame))
            if "vgpreload_" in frame.url:  # `--xtree-memory` keeps Valgrind's own malloc.
                allocators.add(path[-1])
            children_left[-1] -= 1
            bytes_left[-1] -= size
        children_left.append(int(node[1]))
        bytes_left.append(size)
        while children_left and not children_left[-1]:
            children_left.pop()
            if (own := bytes_left.pop()) < 0:
                raise InvalidProfile(f"callers hold more bytes than what they call; {_CUT_OFF}")
            if own:
                stack = path[1:] if path[1:] and path[0] in allocators else path
                builder.add(reversed(stack), *(own * is_in for is_in in in_view))
            del path[-1:]
    if children_left:
        raise InvalidProfile(f"snapshot {snapshot.number}'s tree ends early; {_CUT_OFF}")
