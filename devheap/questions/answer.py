"""What all answers share. An answer is a dataclass whose fields are the keys of its JSON.

Fields after `KW_ONLY` are for renderers, and are not in the JSON. `devheap.models` derives the
pydantic models and the JSON Schemas from these classes.
"""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from devheap.model.frames import CallFrame
from devheap.model.records import to_json


@dataclass
class Answer:
    _: KW_ONLY
    warnings: list[str] = field(default_factory=list)
    """About the inputs. The commands print these on standard error."""
    events: "Answer | None" = field(default=None, repr=False)
    """The `Spikes` that the text mentions beside this answer: a kill comes before all else."""

    def to_json(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        document: dict[str, Any] = to_json(self)
        return document


@dataclass
class Place:
    """A place in the source. What is unknown, or merged away by the grouping, is null."""

    function: str | None
    file: str | None
    line: int | None
    old_source: str | None = field(default=None, kw_only=True, repr=False)
    """In a difference, for a line that only the older version of the file has: its text."""

    @classmethod
    def of(cls, frame: CallFrame, *others: Any, **details: Any) -> Self:
        return cls(frame.function_name or None, frame.url or None, frame.line, *others, **details)
