"""The CPU samples in a Chrome trace: a `Profile` event for each thread, then `ProfileChunk`s."""

from typing import Any

from devheap.devtools.cpu_profile_reader import read_cpu_profile
from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.model.cpu_profile import CpuProfile
from devheap.model.profile import Profile


def detect(source: Source) -> bool:
    document = source.json
    if isinstance(document, list):
        return any(isinstance(event, dict) and "ph" in event for event in document[:10])
    return source.json_has("traceEvents")


def read(source: Source) -> Profile:
    events = source.json if isinstance(source.json, list) else source.json["traceEvents"]
    documents = _cpu_profiles(events)
    if not documents:
        raise InvalidProfile(
            "this trace has no CPU samples; record it with the category "
            "disabled-by-default-v8.cpu_profiler"
        )
    timelines = []
    for (pid, number), document in documents.items():
        source.place = f"profile {number} of process {pid}"
        timelines.append(read_cpu_profile(document))
    sampled = [timeline for timeline in timelines if timeline.samples] or timelines[:1]
    return (sampled[0] if len(sampled) == 1 else _end_to_end(sampled)).as_profile()


def _cpu_profiles(events: list[dict[str, Any]]) -> dict[tuple[Any, Any], dict[str, Any]]:
    """Each thread's chunks, joined into the shape of a `.cpuprofile`."""
    documents: dict[tuple[Any, Any], dict[str, Any]] = {}
    wanted = [e for e in events if e.get("name") in ("Profile", "ProfileChunk", "CpuProfile")]
    for event in sorted(wanted, key=lambda event: event.get("ts", 0)):
        data = event.get("args", {}).get("data", {})
        if event["name"] == "CpuProfile":  # A whole one, as older versions of DevTools saved it.
            documents[event.get("pid"), f"of thread {event.get('tid')}"] = data["cpuProfile"]
        elif event.get("ph") == "P":
            empty = {"startTime": event.get("ts", 0), "nodes": [], "samples": [], "timeDeltas": []}
            document = documents.setdefault((event.get("pid"), event.get("id")), empty)
            chunk = {**data.get("cpuProfile", {}), "timeDeltas": data.get("timeDeltas", [])}
            for key in ("nodes", "samples", "timeDeltas"):
                document[key] += chunk.get(key, [])
    return documents


def _end_to_end(timelines: list[CpuProfile]) -> CpuProfile:
    joined = CpuProfile(notes=[f"its {len(timelines)} threads are laid end to end"])
    for timeline in timelines:
        nodes = [0]
        for node in timeline.nodes[1:]:
            nodes.append(joined.child(nodes[node.parent], node.call_frame))
        for sample, duration in zip(timeline.samples, timeline.durations(), strict=True):
            joined.add_sample(nodes[sample], duration)
    return joined
