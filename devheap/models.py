"""The public pydantic models of DevTools files and of the answers, and their JSON Schemas.

`python -m devheap.models schemas` writes the schemas again.
"""

import json
import sys
from copy import deepcopy
from dataclasses import is_dataclass
from functools import reduce
from inspect import cleandoc
from operator import or_
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model

from devheap.errors import UsageError
from devheap.formats.devtools.cpu_profile_models import CpuProfileFile
from devheap.formats.devtools.heap_profile_models import HeapProfileFile
from devheap.formats.devtools.kinds import KINDS, kind
from devheap.formats.devtools.quick_check import shipped_schema
from devheap.formats.devtools.snapshot_models import HeapSnapshotFile
from devheap.formats.devtools.trace_models import TraceFile
from devheap.model.records import ONLY_IF_SET, json_fields
from devheap.questions.classes import Classes
from devheap.questions.diff import Diff
from devheap.questions.leaks.answer import Leaks
from devheap.questions.rss import Rss
from devheap.questions.spikes import Spikes
from devheap.questions.story import Story
from devheap.questions.top import Top
from devheap.questions.tree import Tree
from devheap.questions.why.answer import Why

__all__ = [
    "ClassesModel",
    "CpuProfileFile",
    "DiffModel",
    "HeapProfileFile",
    "HeapSnapshotFile",
    "LeaksModel",
    "ReportModel",
    "RssModel",
    "SpikesModel",
    "TopModel",
    "TraceFile",
    "TreeModel",
    "WhyModel",
    "schema",
]

_derived: dict[Any, type[BaseModel]] = {}


def _model_of(record: Any) -> type[BaseModel]:
    """A pydantic model of a dataclass's JSON."""
    if record not in _derived:
        fields: dict[str, Any] = {
            each.name: (
                _with_models(each.type),
                Field(None if each.metadata == ONLY_IF_SET else ..., alias=key),
            )
            for key, each in json_fields(record).items()
        }
        config = ConfigDict(title=record.__name__, allow_inf_nan=False)
        model = create_model(f"{record.__name__}Model", __config__=config, **fields)
        model.__doc__ = cleandoc(record.__doc__)
        _derived[record] = model
    return _derived[record]


def _with_models(annotation: Any) -> Any:
    origin = get_origin(annotation)
    if origin in (UnionType, Union, list, dict):
        inner = tuple(map(_with_models, get_args(annotation)))
        return reduce(or_, inner) if origin in (UnionType, Union) else origin[inner]
    return _model_of(annotation) if is_dataclass(annotation) else annotation


TopModel = _model_of(Top)
TreeModel = _model_of(Tree)
DiffModel = _model_of(Diff)
LeaksModel = _model_of(Leaks)
SpikesModel = _model_of(Spikes)
ReportModel = _model_of(Story)
RssModel = _model_of(Rss)
WhyModel = _model_of(Why)
ClassesModel = _model_of(Classes)

MODELS = {name: kind(name).MODEL for name in KINDS} | {
    each.__name__.lower(): _model_of(each)
    for each in (Top, Tree, Diff, Leaks, Spikes, Rss, Why, Classes)
}
"""By the name of their schema."""
MODELS["report"] = ReportModel


def schema(kind: str) -> dict[str, Any]:
    """The JSON Schema for a kind of file or a command, such as "heapprofile" or "top"."""
    if kind not in MODELS:
        raise UsageError(f"there is no schema for {kind!r}; choose {', '.join(MODELS)}")
    return deepcopy(shipped_schema(kind))


def generate_schema(name: str) -> dict[str, Any]:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **MODELS[name].model_json_schema()}


if __name__ == "__main__":
    for name in MODELS:
        text = json.dumps(generate_schema(name), indent=2)
        Path(sys.argv[1], f"{name}.schema.json").write_text(text + "\n")
