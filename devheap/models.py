"""The public pydantic models of DevTools files, and the JSON Schemas made from them."""

import json
from importlib.resources import files
from typing import Any

from devheap.errors import UsageError
from devheap.formats.devtools.cpu_profile_models import CpuProfileFile
from devheap.formats.devtools.heap_profile_models import HeapProfileFile
from devheap.formats.devtools.kinds import KINDS
from devheap.formats.devtools.snapshot_models import HeapSnapshotFile
from devheap.formats.devtools.trace_models import TraceFile

__all__ = [
    "CpuProfileFile",
    "HeapProfileFile",
    "HeapSnapshotFile",
    "TraceFile",
    "schema",
]


def schema(kind: str) -> dict[str, Any]:
    """The JSON Schema that ships for a kind of file, such as "heapprofile"."""
    if kind not in KINDS:
        raise UsageError(f"there is no schema for {kind!r}; choose {', '.join(KINDS)}")
    shipped = files("devheap") / "schemas" / f"{kind}.schema.json"
    document: dict[str, Any] = json.loads(shipped.read_bytes())
    return document
