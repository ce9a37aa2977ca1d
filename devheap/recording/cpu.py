"""Reads a CPU recorder's image, whose layout the headers in `_native/cpu` give."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from devheap.model.cpu_profile import IDLE, CpuProfile
from devheap.model.frames import CallFrame, CodeType, synthetic
from devheap.model.run import CpuSampling
from devheap.model.trace import GRAIN, SHORTEST_IDLE, Run, lay_out, on_grain, without_samples
from devheap.recording.call_tree import Recording
from devheap.recording.tables import Flag, Kind, damaged
from devheap.units import format_time

_GAPS = (synthetic("(preempted)"), IDLE, synthetic("(devheap)"), IDLE)

_MOST_IDLE_SAMPLES = 100_000


class _Summary(NamedTuple):
    start_time: int
    end_time: int
    process_time: int
    sample_count: int
    sampled_time: int
    entry_count: int
    has_log: int
    lost_signal: int
    missed_thread: int


class CpuRecording:
    def __init__(self, image: bytes) -> None:
        recording = Recording(image)
        self.script = "".join(recording.fields.get("script", ()))
        self.sections = recording.sections
        self._summary = summary = _Summary(*self.sections.only_entry(Kind.CPU_SUMMARY, "9Q"))
        start, end = on_grain(summary.start_time / 1000), on_grain(summary.end_time / 1000)
        self.tree = CpuProfile(start, end)
        """The nodes with their hits, and no samples."""
        self._times: Counter[int] = Counter()
        nodes = self._read_tree(recording)
        entries = list(self.sections.entries(Kind.CPU_LOG, "QQIiIHH"))
        if any(node >= len(nodes) or breaks >= len(_GAPS) for _, _, node, *_, breaks in entries):
            raise damaged("log of CPU samples")
        self.runs = sorted(
            Run((end - spent) // 1000, (spent + 500) // 1000, nodes[node], thread, _GAPS[breaks])
            for end, spent, node, thread, _, _, breaks in entries
        )
        self._interval = summary.sampled_time / 1000 / max(1, summary.sample_count)
        self.sampling = CpuSampling(
            achieved_interval=round(self._interval) or None,
            sample_count=summary.sample_count,
            merged_samples=sum(entry[4] - 1 for entry in entries),
            cpu_time=self._times.total(),
            process_cpu_time=summary.process_time // 1000,
        )
        interval = recording.state.interval / 1000
        self.tree.run = replace(recording.run_info(), interval=interval, cpu=self.sampling)
        self.tree.notes = self._notes(recording)

    def _read_tree(self, recording: Recording) -> list[int]:
        """Returns, for each node of the recording, the node of the tree that has its samples."""
        is_hit = [bool(node.allocated_count) for node in recording.nodes]
        for number in range(len(is_hit) - 1, 0, -1):
            is_hit[recording.parents[number]] |= is_hit[number]
        nodes = [0] * len(is_hit)
        unspecialised: Counter[tuple[int, str, int]] = Counter()
        for number, entry in enumerate(recording.nodes):
            if number == 0 or not is_hit[number]:
                continue
            frame, index = recording.frames[entry.frame], nodes[entry.parent]
            spent, hits = entry.allocated, entry.allocated_count
            if frame.line and not frame.url and frame.code_type is CodeType.PYTHON:
                ticks = self.tree.nodes[index].position_ticks
                ticks[frame.line] = ticks.get(frame.line, 0) + hits
                if frame.function_name:
                    unspecialised[index, frame.function_name, frame.line] = hits
            else:
                index = self.tree.child(index, frame)
            nodes[number] = index
            self.tree.nodes[index].hit_count += hits
            self._times[index] += spent // 1000
        for (index, instruction, line), hits in unspecialised.most_common():
            node = self.tree.nodes[index]
            if not node.deopt_reason and hits >= max(3, node.hit_count / 20):
                node.deopt_reason = f"{instruction} on line {line} failed to specialise"
        return nodes

    def _notes(self, recording: Recording) -> list[str]:
        sampling, summary = self.sampling, self._summary
        unsampled = sampling.process_cpu_time - sampling.cpu_time
        notes = {
            "the program took our signal for itself, and CPU sampling stopped there": (
                summary.lost_signal
            ),
            "the kernel refused a timer, so some threads are missing; raise `ulimit -i`": (
                summary.missed_thread
            ),
            "the program had more distinct stacks than we keep, so some time is under (other)": (
                recording.state.flags & Flag.FOLDED
            ),
            f"to bound memory, {sampling.merged_samples:,} of {summary.sample_count:,} CPU samples "
            "were merged into their neighbours; no time is lost": sampling.merged_samples,
            f"{format_time(unsampled)} of CPU time is left out: it went to threads that run no "
            "Python, or to devheap": unsampled > max(100_000, sampling.cpu_time / 4),
        }
        return [note for note, applies in notes.items() if applies]

    def profile(self) -> CpuProfile:
        """All threads on one axis of time: longer than the run, if they ran side by side."""
        tree, profile = self.tree, without_samples(self.tree)
        idle_time = max(0, tree.end_time - tree.start_time - self._times.total())
        if not self._summary.has_log:
            self._weigh_hits(profile, idle_time)
            return profile
        profile.end_time = profile.start_time
        # As many samples as V8 would take, since DevTools' times by line assume equal samples.
        step = max(round(self._interval), SHORTEST_IDLE, idle_time // _MOST_IDLE_SAMPLES)
        for node, duration in lay_out(self.runs, tree.start_time, only_waits=True):
            if isinstance(node, CallFrame):
                _add_idle(profile, duration, step)
            else:
                profile.add_sample(node, duration)
        if tree.end_time - profile.end_time >= (SHORTEST_IDLE if profile.samples else 0):
            _add_idle(profile, tree.end_time - profile.end_time, step)
        for shown, counted in zip(profile.nodes, tree.nodes, strict=False):
            shown.hit_count = counted.hit_count  # With those that were merged.
        return profile

    def _weigh_hits(self, profile: CpuProfile, idle_time: int) -> None:
        """With no samples, hit counts must stand for time."""
        unit = on_grain(self._interval) or GRAIN
        for index, time in self._times.items():
            profile.nodes[index].hit_count = round(time / unit)
        profile.nodes[profile.child(0, IDLE)].hit_count = round(idle_time / unit)
        profile.end_time = profile.start_time + unit * sum(n.hit_count for n in profile.nodes)


def _add_idle(profile: CpuProfile, duration: int, step: int) -> None:
    idle, count = profile.child(0, IDLE), min(max(1, duration // step), _MOST_IDLE_SAMPLES)
    for piece in range(count):
        profile.add_sample(idle, (duration // GRAIN + piece) // count * GRAIN)
