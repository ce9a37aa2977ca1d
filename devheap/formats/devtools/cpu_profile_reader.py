"""Turns a `.cpuprofile`'s JSON, or a trace's chunks joined into that shape, into a CpuProfile."""

from itertools import accumulate
from operator import itemgetter, sub
from typing import Any

from devheap.errors import InvalidProfile
from devheap.formats.devtools.call_frames import from_wire
from devheap.formats.devtools.cpu_profile_rules import link_nodes, sample_faults
from devheap.model.cpu_profile import CpuProfile


def read_cpu_profile(document: dict[str, Any]) -> CpuProfile:
    nodes = document["nodes"]
    order, faults = link_nodes(nodes)
    if faults := faults or list(sample_faults(document)):
        raise InvalidProfile(": ".join(faults[0]))

    profile = CpuProfile(round(document["startTime"]))
    index_of: dict[int, int] = {}
    for position, parent in order:
        wire = nodes[position]
        frame = from_wire(wire["callFrame"])
        is_root = parent is None and frame.function_name in ("(root)", "")
        index = 0 if is_root else profile.child(0 if parent is None else index_of[parent], frame)
        index_of[wire["id"]] = index
        node = profile.nodes[index]
        node.deopt_reason = str(wire.get("deoptReason") or node.deopt_reason)
        if not document.get("samples"):
            node.hit_count += max(0, int(wire.get("hitCount") or 0))
        for entry in wire.get("positionTicks") or ():
            line, ticks = int(entry["line"]), int(entry["ticks"])
            if 0 < line < 2**31 and 0 < ticks < 2**31:
                node.position_ticks[line] = node.position_ticks.get(line, 0) + ticks
    _add_samples(profile, document, index_of)
    if max(abs(profile.start_time), abs(profile.end_time)) >= 2**62:
        raise InvalidProfile("its times do not fit in 64 bits; it is damaged")
    return profile


def _add_samples(profile: CpuProfile, document: dict[str, Any], index_of: dict[int, int]) -> None:
    end = round(document.get("endTime") or 0)
    if not document.get("samples"):
        profile.end_time = max(end, profile.start_time)
        return
    moments = list(accumulate(document["timeDeltas"], initial=document["startTime"]))[1:]
    # Deltas can be negative. DevTools sorts the samples too.
    ordered = sorted(zip(map(round, moments), document["samples"], strict=True), key=itemgetter(0))
    times = [time for time, _ in ordered]
    profile.start_time = min(profile.start_time, times[0])
    profile.samples = [index_of[node] for _, node in ordered]
    profile.time_deltas = list(map(sub, times, [profile.start_time, *times]))
    for index in profile.samples:
        profile.nodes[index].hit_count += 1
    # Stopping a profiler can take long, and that is not the last sample's time.
    mean = (times[-1] - times[0]) // max(1, len(times) - 1)
    is_plausible = times[-1] <= end and (len(times) == 1 or end <= times[-1] + 2 * mean)
    profile.end_time = end if is_plausible else times[-1] + mean
