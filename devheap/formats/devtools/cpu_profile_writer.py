"""Writes a `.cpuprofile`. This runs inside the profiled program, so it loads only orjson."""

from typing import Any, BinaryIO

from devheap.formats.devtools.call_frames import to_wire
from devheap.formats.devtools.encoding import dumps
from devheap.model.cpu_profile import CpuProfile

FORMAT_VERSION = 1
"""Of the `devheap` key in a CPU profile or a trace."""


def write_cpu_profile(profile: CpuProfile, stream: BinaryIO) -> None:
    nodes: list[dict[str, Any]] = []
    for number, node in enumerate(profile.nodes, 1):
        wire = {"id": number, "callFrame": to_wire(node.call_frame), "hitCount": node.hit_count}
        if node.position_ticks:
            ticks = sorted(node.position_ticks.items())
            wire["positionTicks"] = [{"line": line, "ticks": count} for line, count in ticks]
        if node.deopt_reason:
            wire["deoptReason"] = node.deopt_reason
        if nodes:
            nodes[node.parent].setdefault("children", []).append(number)
        nodes.append(wire)

    samples, deltas = _timeline(profile)
    # To DevTools, a start of 0 means that the recording has no time range.
    start = max(profile.start_time, 1)
    document = {
        "nodes": nodes,
        "startTime": start,
        "endTime": start + max(profile.end_time - profile.start_time, 0 if samples else 1),
        "samples": [node + 1 for node in samples],
        "timeDeltas": deltas,
        "devheap": {"version": FORMAT_VERSION, "facts": profile.facts, "notes": profile.notes},
    }
    stream.write(dumps(document) + b"\n")


def _timeline(profile: CpuProfile) -> tuple[list[int], list[int]]:
    """Samples, and the time before each, that DevTools will add up as we do."""
    if profile.samples:
        samples, first, durations = profile.samples, profile.time_deltas[0], profile.durations()
    else:  # DevTools draws nothing from hit counts, so each node becomes one long sample.
        times = profile.self_times()
        samples = [node for node, time in enumerate(times) if time]
        first, durations = 0, [times[node] for node in samples]
    if not samples:
        return [], []
    *others, last = durations
    # DevTools ignores `endTime`, and gives the last sample the mean length of the others. Where
    # that would show, a sample of the root, which is not drawn, marks the end.
    mean = sum(others) / len(others) if others else 0
    if last and (last > 2 * mean or abs(last - mean) > sum(durations) / 1000):
        return [*samples, 0], [first, *durations]
    return samples, [first, *others]
