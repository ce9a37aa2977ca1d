"""Every format that we read or write. A format is one module here, loaded when it is needed.

A module has `detect(source) -> bool` and `read(source) -> Profile`. `detect` answers "mine" from
the content alone; `read` raises InvalidProfile for "mine, but broken". A format with extensions
also has `write(profile, view, stream, keep_all) -> notes`.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from devheap.model.profile import Unit


class Format(NamedTuple):
    name: str
    extensions: tuple[str, ...] = ()
    """The endings of the file names that are written in this format."""
    only_unit: Unit | None = None
    keeps_negatives: bool = False
    is_exact: bool = False
    """Whether its tool records every allocation, and takes no samples."""
    home: str = ""
    """Its module, if that is not in this package."""

    @property
    def module(self) -> ModuleType:
        return import_module(self.home or f"devheap.formats.{self.name.replace('-', '_')}")


# In order of detection: ours, magic numbers, JSON, protobuf, text with a header, and other text.
FORMATS = (
    Format("recording"),
    Format("heapprofile", (".heapprofile",), only_unit="bytes"),
    Format("memray", is_exact=True),
    Format("tracemalloc", is_exact=True),
    Format("heapsnapshot"),
    Format("cpuprofile", (".cpuprofile",), only_unit="microseconds"),
    Format("chrome-trace"),
    Format("speedscope", (".speedscope.json",)),
    Format("dhat", is_exact=True),
    Format("pprof", (".pb.gz", ".pprof", ".pprof.gz"), keeps_negatives=True),
    Format("pprof-legacy"),
    Format("jemalloc"),
    Format("massif", is_exact=True),
    Format("heaptrack", is_exact=True),
    Format("folded", (".folded", ".collapsed")),
)

READABLE = {format.name: format for format in FORMATS}
