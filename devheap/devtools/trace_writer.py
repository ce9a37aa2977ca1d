"""Writes a trace for the Performance panel, which draws only what looks like Chrome's own."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, BinaryIO

from devheap.devtools.call_frames import to_wire
from devheap.devtools.encoding import dumps
from devheap.devtools.heap_profile_writer import FORMAT_VERSION
from devheap.model.class_statistics import ClassStatistics, Space
from devheap.model.cpu_profile import IDLE
from devheap.model.cpu_recording import GRAIN, Run
from devheap.model.trace import OLDEST_GENERATION, Collection, Trace

CLASS_STATISTICS = "ClassStatistics"
MOST_TRACKS = 100

_TIMELINE = "devtools.timeline"
_DETAILS = "disabled-by-default-devtools.timeline"
_CPU = "disabled-by-default-v8.cpu_profiler"
_OTHER_THREADS = 2**22 + 1
"""Above any id that Linux gives out."""

Event = dict[str, Any]


def write_trace(trace: Trace, stream: BinaryIO) -> None:
    separator = b'{"traceEvents":[\n'
    for event in trace_events(trace):
        stream.write(separator + dumps(event))
        separator = b",\n"
    key = {"version": FORMAT_VERSION, "facts": trace.facts, "notes": trace.notes}
    stream.write(b'\n],"devheap":' + dumps(key) + b"}\n")


def trace_events(trace: Trace) -> Iterator[Event]:
    pid = trace.facts["pid"]
    for event in _events(trace, pid):
        yield {"pid": pid, "tid": pid, **event}


def _event(name: str, category: str, phase: str, time: int, args: Event, **more: object) -> Event:
    return {"name": name, "cat": category, "ph": phase, "ts": time, **more, "args": args}


def _events(trace: Trace, pid: int) -> Iterator[Event]:
    start = trace.cpu.tree.start_time
    # With anything but a URL here, DevTools drops the whole process.
    url = PurePath("/", trace.facts["cwd"], trace.cpu.script).as_uri()
    page = {"frame": "main", "url": url, "name": "", "processId": pid}
    yield _event(
        "TracingStartedInBrowser", _DETAILS, "I", start, {"data": {"frames": [page]}}, s="t"
    )

    runs: dict[int, list[Run]] = defaultdict(list)
    collections: dict[int, list[Collection]] = defaultdict(list)
    tracks = _choose_tracks(trace, pid)
    for run in trace.cpu.runs:
        runs[tracks[run.thread]].append(run)
    for collection in trace.collections:
        collections[tracks[collection.thread]].append(collection)
    for track in dict.fromkeys(tracks.values()):
        name = trace.thread_names.get(track, f"Thread {track}")
        if track in (pid, _OTHER_THREADS):
            others = sum(each == track for each in tracks.values())
            name = "CrRendererMain" if track == pid else f"{others:,} other threads"
        yield _event("thread_name", "__metadata", "M", 0, {"name": name}, tid=track)
        for event in _track(trace, track, runs[track], collections[track]):
            yield {"tid": track, **event}

    for time, size in trace.heap_sizes:
        counters = {"data": {"jsHeapSizeUsed": size}}
        yield _event("UpdateCounters", _DETAILS, "I", max(start, time), counters, s="t")
    for statistics in trace.class_statistics:
        snapshot = {"snapshot": _snapshot(statistics)}
        yield _event(CLASS_STATISTICS, "devheap.gc", "O", statistics.time, snapshot, id="0x1")


def _choose_tracks(trace: Trace, pid: int) -> dict[int, int]:
    """Each thread's track. The least busy share one, where there are too many."""
    busy: dict[int, float] = defaultdict(int, {pid: float("inf")})
    for each in trace.cpu.runs, trace.collections:
        for stretch in each:
            busy[stretch.thread] += stretch.duration
    busiest = set(sorted(busy, key=busy.__getitem__)[-MOST_TRACKS:])
    return {thread: thread if thread in busiest else _OTHER_THREADS for thread in busy}


def _track(
    trace: Trace, track: int, runs: list[Run], collections: list[Collection]
) -> Iterator[Event]:
    tree = trace.cpu.tree
    starts = [run.start for run in runs[:1]] + [each.start for each in collections[:1]]
    first = min(starts, default=tree.start_time)
    start = tree.start_time if track == trace.facts["pid"] else first // GRAIN * GRAIN
    start = max(start, tree.start_time)
    idle = len(tree.nodes)
    timeline = list(trace.cpu.timeline(runs, start, splits_at_preemption=True))
    samples = [*(idle if node is None else node for node, _ in timeline), idle]
    deltas = [0, *(duration for _, duration in timeline)]
    end = max([start + sum(deltas), *(each.start + each.duration for each in collections[-1:])])
    if track == trace.facts["pid"]:
        end = max(end, tree.end_time)

    # Without a call around them, the bars would break at every collection.
    yield _event("FunctionCall", _TIMELINE, "X", start, {"data": {}}, dur=end - start + 1)
    number = hex(track)
    yield _event("Profile", _CPU, "P", start, {"data": {"startTime": start}}, id=number)
    profile = {"nodes": _nodes(trace, set(samples)), "samples": [node + 1 for node in samples]}
    chunk = {"data": {"cpuProfile": profile, "timeDeltas": deltas}}
    yield _event("ProfileChunk", _CPU, "P", end, chunk, id=number)
    for collection in collections:
        yield _collection(collection)


def _nodes(trace: Trace, sampled: set[int]) -> list[Event]:
    """The part of the tree that one track needs, and `(idle)` after it."""
    nodes = trace.cpu.tree.nodes
    needed = {0}
    for index in sampled - {len(nodes)}:
        while index not in needed:
            needed.add(index)
            index = nodes[index].parent
    listed = [
        {"id": index + 1, "callFrame": to_wire(nodes[index].call_frame)}
        | ({"parent": nodes[index].parent + 1} if index else {})
        for index in sorted(needed)
    ]
    return [*listed, {"id": len(nodes) + 1, "callFrame": to_wire(IDLE), "parent": 1}]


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
