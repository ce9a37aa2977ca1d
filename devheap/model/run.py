"""What is known about the run behind a profile. Files keep it under `devheap.facts`.

To add a fact, add a field to `RunInfo`: its name is its JSON key.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from typing import Any, Literal

from devheap.errors import InvalidProfile
from devheap.model.records import NOT_IN_JSON, from_json, to_json

_MEASURED_PER_PROCESS = ("rss", "peak_rss", "rss_parts", "ending", "is_gone")

Ending = Literal["exited", "killed", "running"]


class RunKind(Enum):
    PROCESS = auto()
    """One process, as our heap sampler recorded it."""
    MERGED = auto()
    """A sum of profiles from our heap sampler."""
    DIFFERENCE = auto()
    OTHER = auto()
    """A CPU profile, or another tool's file."""


@dataclass(frozen=True)
class RssReading:
    """One measurement of what resident memory was made of, in bytes."""

    rss: int
    parts: dict[str, int]
    unexplained: int
    seconds: float
    """When it was taken, since the start."""
    profiled: int
    """The profile's live total at that moment."""
    kept_by: dict[str, int]
    """Freed memory that is still resident, by allocator."""
    allocators: list[str]
    """Libraries' own allocators that were in use."""
    unmeasured: int = 0
    """Of `rss`, what was allocated just before a kill, and is taken to have been written."""


@dataclass(frozen=True)
class CpuSampling:
    """How our CPU sampler fared. Times are microseconds."""

    achieved_interval: int | None = None
    sample_count: int = 0
    merged_samples: int = 0
    cpu_time: int = 0
    process_cpu_time: int = 0


@dataclass(frozen=True)
class RunInfo:
    """Whatever is unknown is None or empty. Change it with `dataclasses.replace`."""

    kind: RunKind = field(default=RunKind.OTHER, metadata=NOT_IN_JSON)
    interval: float | None = None
    """Mean bytes, or microseconds, between samples."""
    depth: int | None = None
    native: bool | None = None
    """Whether malloc and mmap were sampled."""
    pid: int | None = None
    parent: int | None = None
    rss: int | None = None
    """At the end of the profile."""
    peak_rss: int | None = None
    cwd: str | None = None
    python: str | None = None
    command: list[str] = field(default_factory=list)
    library_paths: list[str] = field(default_factory=list)
    """The standard library and site-packages."""
    own_paths: list[str] = field(default_factory=list)
    """From `--own`."""
    source_lines: dict[str, dict[str, str]] = field(default_factory=dict)
    """By file and line number, the user's own lines as they were; see source_lines.py."""
    rss_parts: RssReading | None = None
    ending: Ending | None = None
    """How the process stood at the end of the profile. A crash counts as `killed`."""
    is_gone: bool = field(default=False, metadata=NOT_IN_JSON)
    """It had ended before the service did, so what it last held is no longer live."""
    cpu: CpuSampling | None = field(default=None, metadata=NOT_IN_JSON)
    """In JSON, its fields stand beside the others."""

    def to_json(self) -> dict[str, Any]:
        facts = {key: value for key, value in to_json(self).items() if value not in (None, [], {})}
        if self.kind is RunKind.PROCESS:  # A file tells its kind by having these keys.
            facts |= {"parent": self.parent, "rss": self.rss, "peak_rss": self.peak_rss}
        elif self.kind is RunKind.DIFFERENCE:
            facts["is_difference"] = True
        return facts | (to_json(self.cpu) if self.cpu else {})

    @classmethod
    def from_json(cls, facts: Any) -> "RunInfo":
        path = "$.devheap.facts"
        if not isinstance(facts, dict):
            raise InvalidProfile(f"{path}: should be an object")
        reading = None
        with suppress(InvalidProfile):  # No reason to refuse the rest of the profile.
            reading = from_json(RssReading, facts.get("rss_parts"), path)
        cpu = from_json(CpuSampling, facts, path) if "sample_count" in facts else None
        return from_json(cls, facts, path, kind=_kind(facts), rss_parts=reading, cpu=cpu)


def _kind(facts: dict[str, Any]) -> RunKind:
    if facts.get("is_difference"):
        return RunKind.DIFFERENCE
    if "rss" in facts:
        return RunKind.PROCESS
    return RunKind.MERGED if "depth" in facts else RunKind.OTHER


def combine_runs(runs: Sequence[RunInfo]) -> RunInfo:
    """For a sum: the facts on which all agree, and the library folders of any."""
    shared: dict[str, Any] = {
        each.name: getattr(run, each.name)
        for run in runs[:1]
        for each in fields(run)
        if each.name not in _MEASURED_PER_PROCESS
        and all(getattr(other, each.name) == getattr(run, each.name) for other in runs)
    }
    if {run.kind for run in runs} <= {RunKind.PROCESS, RunKind.MERGED}:
        shared["kind"] = RunKind.MERGED
    shared["source_lines"] = lines = dict[str, dict[str, str]]()
    for run in runs:
        lines |= {file: lines.get(file, {}) | texts for file, texts in run.source_lines.items()}
    shared["library_paths"] = sorted({path for run in runs for path in run.library_paths})
    return RunInfo(**shared)
