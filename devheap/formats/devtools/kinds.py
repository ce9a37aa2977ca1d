"""The kinds of DevTools file that can be validated."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, Protocol, cast

from pydantic import BaseModel

from devheap.formats.devtools.faults import Fault

# The kind, which names its schema, and the module in this package that is a `FileKind`.
KINDS = {
    "heapprofile": "heap_profile_models",
    "cpuprofile": "cpu_profile_models",
    "trace": "trace_models",
    "heapsnapshot": "snapshot_models",
}


class FileKind(Protocol):
    MODEL: type[BaseModel]

    def recognises(self, document: Any) -> bool:
        """Whether parsed JSON is meant to be of this kind, however broken."""

    def faults(self, document: Any) -> Iterator[Fault]:
        """All that is wrong with a document that it recognises."""


def kind(name: str) -> FileKind:
    return cast(FileKind, import_module(f"devheap.formats.devtools.{KINDS[name]}"))


def kind_of(document: Any) -> str | None:
    return next((name for name in KINDS if kind(name).recognises(document)), None)
