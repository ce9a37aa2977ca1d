"""Writes a trace for the Performance panel, which draws only what looks like Chrome's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from devheap.formats.devtools.call_frames import to_wire
from devheap.formats.devtools.cpu_profile_writer import FORMAT_VERSION
from devheap.formats.devtools.encoding import dumps
from devheap.model.class_statistics import ClassStatistics, Space
from devheap.model.cpu_profile import CpuProfile
from devheap.model.trace import GRAIN, OLDEST_GENERATION, Collection, Trace, without_samples
from devheap.model.tracks import Track, tracks_of

CLASS_STATISTICS = "ClassStatistics"

_TIMELINE = "devtools.timeline"
_DETAILS = "disabled-by-default-devtools.timeline"
_CPU = "disabled-by-default-v8.cpu_profiler"

Event = dict[str, Any]


def write_trace(trace: Trace, stream: BinaryIO) -> None:
    separator = b'{"traceEvents":[\n'
    for event in trace_events(trace):
        stream.write(separator + dumps(event))
        separator = b",\n"
    key = {"version": FORMAT_VERSION, "facts": trace.facts, "notes": trace.notes}
    stream.write(b'\n],"devheap":' + dumps(key) + b"}\n")


def trace_events(trace: Trace) -> Iterator[Event]:
    pid = trace.tree.run.pid or 0
    for event in _events(trace, pid):
        yield {"pid": pid, "tid": pid, **event}


def _event(name: str, category: str, phase: str, time: int, args: Event, **more: object) -> Event:
    return {"name": name, "cat": category, "ph": phase, "ts": time, **more, "args": args}


def _events(trace: Trace, pid: int) -> Iterator[Event]:
    start = trace.tree.start_time - GRAIN
    # With anything but a URL here, DevTools drops the whole process.
    url = Path("/", trace.tree.run.cwd or "", trace.script).as_uri()
    page = {"frame": "main", "url": url, "name": "", "processId": pid}
    yield _event(
        "TracingStartedInBrowser", _DETAILS, "I", start, {"data": {"frames": [page]}}, s="t"
    )

    tree = without_samples(trace.tree)
    for track in tracks_of(trace, tree):
        # Only a thread of this name gets the memory curve.
        name = "CrRendererMain" if track.thread == pid else track.name
        yield _event("thread_name", "__metadata", "M", 0, {"name": name}, tid=track.thread)
        for event in _track(track, tree):
            yield {"tid": track.thread, **event}

    for time, size in trace.heap_sizes:
        counters = {"data": {"jsHeapSizeUsed": size}}
        yield _event("UpdateCounters", _DETAILS, "I", max(start, time), counters, s="t")
    for statistics in trace.class_statistics:
        snapshot = {"snapshot": _snapshot(statistics)}
        yield _event(CLASS_STATISTICS, "devheap.gc", "O", statistics.time, snapshot, id="0x1")


def _track(track: Track, tree: CpuProfile) -> Iterator[Event]:
    # Without a call around them, the bars would break at every collection.
    for start, end in track.busy_spans:
        yield _event("FunctionCall", _TIMELINE, "X", start, {"data": {}}, dur=end - start)
    number, start = hex(track.thread), track.start
    yield _event("Profile", _CPU, "P", start, {"data": {"startTime": start}}, id=number)
    samples = [node + 1 for node in track.samples]
    profile = {"nodes": _nodes(tree, set(track.samples)), "samples": samples}
    chunk = {"data": {"cpuProfile": profile, "timeDeltas": track.time_deltas}}
    yield _event("ProfileChunk", _CPU, "P", start + sum(track.time_deltas), chunk, id=number)
    for collection in track.collections:
        yield _collection(collection)


def _nodes(tree: CpuProfile, sampled: set[int]) -> list[Event]:
    """The part of the tree that one track needs."""
    needed = {0}
    for index in sampled:
        while index not in needed:
            needed.add(index)
            index = tree.nodes[index].parent
    return [
        {"id": index + 1, "callFrame": to_wire(tree.nodes[index].call_frame)}
        | ({"parent": tree.nodes[index].parent + 1} if index else {})
        for index in sorted(needed)
    ]


def _collection(collection: Collection) -> Event:
    args: Event = {
        "usedHeapSizeBefore": collection.size_before,
        "usedHeapSizeAfter": collection.size_after,
        "generation": collection.generation,
        "collected": collection.collected,
    }
    is_full = collection.generation == OLDEST_GENERATION
    if is_full:
        args["classStatistics"] = "taken" if collection.was_counted else "skipped"
    name = "MajorGC" if is_full else "MinorGC"
    return _event(name, _TIMELINE, "X", collection.start, args, dur=collection.duration)


def _space(space: Space) -> Event:
    return {
        "allocatedSpace": space.allocated_space,
        "objectSpace": space.object_space,
        "liveSpace": space.live_space,
        "deadSpace": space.dead_space,
        "freeSpace": space.free_space,
        "pageCount": space.page_count,
    }


def _snapshot(statistics: ClassStatistics) -> Event:
    return {
        "collection": statistics.collection,
        "cost": statistics.cost,
        "heap": statistics.heap and _space(statistics.heap),
        "sizeClasses": [
            {"blockSize": size, **_space(space)} for size, space in statistics.size_classes.items()
        ],
        "classes": [
            {
                "name": counts.name,
                "liveCount": counts.live_count,
                "liveSize": counts.live_size,
                "deadCount": counts.dead_count,
                "deadSize": counts.dead_size,
                "generations": counts.generations,
            }
            for counts in statistics.classes
        ],
    }
