"""The kinds of DevTools file that can be validated, and their JSON Schemas.

`python -m devheap.formats.devtools.kinds schemas` writes the schemas again.
"""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from pydantic import BaseModel

from devheap.formats.devtools.wire import Fault

# The kind, which names its schema, and the module in this package that is a `Kind`.
KINDS = {
    "heapprofile": "heap_profile_models",
    "cpuprofile": "cpu_profile_models",
    "trace": "trace_models",
    "heapsnapshot": "snapshot_models",
}


class Kind(Protocol):
    MODEL: type[BaseModel]

    def recognises(self, document: Any) -> bool:
        """Whether parsed JSON is meant to be of this kind, however broken."""

    def faults(self, document: Any) -> Iterator[Fault]:
        """All that is wrong with a document that it recognises."""


def kind(name: str) -> Kind:
    return cast(Kind, import_module(f"devheap.formats.devtools.{KINDS[name]}"))


def kind_of(document: Any) -> str | None:
    return next((name for name in KINDS if kind(name).recognises(document)), None)


def generate_schema(name: str) -> dict[str, Any]:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **kind(name).MODEL.model_json_schema()}


def write_schemas(folder: Path) -> None:
    for name in KINDS:
        text = json.dumps(generate_schema(name), indent=2)
        (folder / f"{name}.schema.json").write_text(text + "\n")


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
