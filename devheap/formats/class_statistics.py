"""Reads the class statistics out of a trace."""

from typing import Any, NamedTuple

from devheap.errors import InvalidProfile
from devheap.files import StrPath
from devheap.formats.devtools import trace_models
from devheap.formats.devtools.trace_writer import CLASS_STATISTICS
from devheap.formats.source import Progress, open_source
from devheap.model.class_statistics import ClassCounts, ClassStatistics, Space

_WAY_OUT = "record one with `devheap run --trace trace.json app.py`"


class ClassHistory(NamedTuple):
    statistics: list[ClassStatistics]
    """Oldest first, with times from the start of the trace."""
    notes: list[str]


def read_class_history(path: StrPath, progress: Progress | None = None) -> ClassHistory:
    with open_source(path, progress) as source:
        document = source.json
        if not trace_models.recognises(document):
            source.raise_if_cut_off()
            raise InvalidProfile(f"this is not a trace; {_WAY_OUT}")
        if fault := next(trace_models.faults(document, only=CLASS_STATISTICS), None):
            raise InvalidProfile(str(fault))
        whole: Any = {"traceEvents": document} if isinstance(document, list) else document
        events = [event for event in whole["traceEvents"] if isinstance(event, dict)]
        found = [event for event in events if event.get("name") == CLASS_STATISTICS]
        if not found and not whole.get("devheap"):
            raise InvalidProfile(f"this trace has no class statistics; {_WAY_OUT}")
    times = (event.get("ts") for event in events)
    start = min((time for time in times if isinstance(time, int | float) and time > 0), default=0)
    statistics = [_statistics(event, start) for event in found]
    notes = (whole.get("devheap") or {}).get("notes", [])
    return ClassHistory(
        sorted(statistics, key=lambda each: each.collection),
        [note for note in notes if "class statistics" in note],
    )


def _statistics(event: dict[str, Any], start: float) -> ClassStatistics:
    wire = trace_models.ClassSnapshot.model_validate(event["args"]["snapshot"])
    return ClassStatistics(
        round(event.get("ts", start) - start),
        wire.collection,
        wire.cost,
        [ClassCounts(**vars(counts)) for counts in wire.classes],
        Space(**vars(wire.heap)) if wire.heap else None,
        {
            each.block_size: Space(*(getattr(each, name) for name in Space._fields))
            for each in wire.size_classes
        },
    )
