"""V8's CPU profile: a flat list of tree nodes, the node of each sample, and the times between."""

from typing import TYPE_CHECKING, BinaryIO

from devheap.errors import InvalidProfile
from devheap.formats.devtools.cpu_profile_reader import read_cpu_profile
from devheap.formats.devtools.cpu_profile_writer import write_cpu_profile
from devheap.model.cpu_totals import samples_of, totals_of
from devheap.model.profile import Profile
from devheap.model.run import RunInfo

if TYPE_CHECKING:
    from devheap.formats.source import Source


def detect(source: "Source") -> bool:
    return source.json_has("nodes", "startTime")


def read(source: "Source") -> Profile:
    ordered = read_cpu_profile(source.json)
    if key := source.json.get("devheap"):
        # Not imported above, since writing must not load pydantic.
        from devheap.formats.devtools.cpu_profile_models import CpuDevheapKey
        from devheap.formats.devtools.wire import shape_faults

        if fault := next(shape_faults(CpuDevheapKey, key, "$.devheap"), None):
            raise InvalidProfile(str(fault))
        ordered.run, ordered.notes = RunInfo.from_json(key["facts"]), key["notes"]
    return totals_of(ordered)


def write(profile: Profile, view: str, stream: BinaryIO, keep_all: bool) -> list[str]:
    write_cpu_profile(samples_of(profile), stream)
    return []
