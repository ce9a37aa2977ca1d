"""The CPU samples in a Chrome trace: a `Profile` event for each thread, then `ProfileChunk`s."""

from typing import Any, NamedTuple

from devheap.errors import InvalidProfile
from devheap.formats.devtools.cpu_profile_reader import read_cpu_profile
from devheap.formats.source import Source
from devheap.model.cpu_profile import CpuProfile
from devheap.model.cpu_totals import totals_of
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
    recordings = []
    for (pid, number), document in documents.items():
        source.place = f"profile {number} of process {pid}"
        thread = pid, document.get("tid", number)
        recordings.append(_Recording(thread, document.get("source"), read_cpu_profile(document)))
    sampled = [each for each in recordings if each.profile.samples] or recordings[:1]
    chosen = _without_repeats(sampled)
    profile = totals_of(chosen[0] if len(chosen) == 1 else _end_to_end(chosen))
    if len(chosen) < len(sampled):
        profile.notes.append(
            "two profilers sampled one thread at once; as in DevTools, one is read"
        )
    return profile


class _Recording(NamedTuple):
    thread: tuple[Any, Any]
    source: str | None
    """Who asked V8 for it: `Internal` is the trace itself."""
    profile: CpuProfile


def _without_repeats(recordings: list[_Recording]) -> list[CpuProfile]:
    """Of those that cover one thread at the same time, keep the one that DevTools prefers."""
    kept: dict[tuple[Any, Any], list[CpuProfile]] = {}
    preferred = sorted(recordings, key=lambda r: (r.source != "Internal", r.source != "Inspector"))
    for thread, _, new in preferred:
        known = kept.setdefault(thread, [])
        if all(new.end_time <= old.start_time or old.end_time <= new.start_time for old in known):
            known.append(new)
    return [profile for known in kept.values() for profile in known]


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
            if event["name"] == "Profile":  # Chunks come from the profiler's own thread.
                document.update(tid=event.get("tid"), source=data.get("source"))
            chunk = {**data.get("cpuProfile", {}), "timeDeltas": data.get("timeDeltas", [])}
            for key in ("nodes", "samples", "timeDeltas"):
                document[key] += chunk.get(key, [])
    return documents


def _end_to_end(threads: list[CpuProfile]) -> CpuProfile:
    joined = CpuProfile(notes=[f"its {len(threads)} threads are laid end to end"])
    for ordered in threads:
        nodes = [0]
        for node in ordered.nodes[1:]:
            nodes.append(joined.child(nodes[node.parent], node.call_frame))
        for sample, duration in zip(ordered.samples, ordered.durations(), strict=True):
            joined.add_sample(nodes[sample], duration)
    return joined
