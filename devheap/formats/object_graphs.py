"""Loads the objects of a heap snapshot or timeline: ours, Node's or Chrome's."""

from devheap.errors import InvalidProfile
from devheap.files import StrPath
from devheap.formats.devtools.snapshot_reader import NOT_A_SNAPSHOT, read_object_graph
from devheap.formats.source import MAX_SIZE, Progress, Source, open_source
from devheap.model.object_graph import ObjectGraph

MAX_SNAPSHOT_SIZE = 2**34
"""Unpacked bytes. The text is never in memory as a whole."""


def load_object_graph(path: StrPath, progress: Progress | None = None) -> ObjectGraph:
    with open_source(path, progress) as source:
        return read_graph(source)


def read_graph(source: Source) -> ObjectGraph:
    announced = b'"snapshot"' in source.head
    if source.head.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] not in (b"{", b""):
        if announced:
            raise InvalidProfile("other text comes before the snapshot's JSON; remove it")
        raise InvalidProfile(NOT_A_SNAPSHOT)
    return read_object_graph(source.chunks(MAX_SNAPSHOT_SIZE if announced else MAX_SIZE))
