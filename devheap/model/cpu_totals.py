"""Converts between CPU samples in order and a Profile of the total time in each stack."""

from dataclasses import dataclass, replace

from devheap.model.builder import ProfileBuilder, stack_of
from devheap.model.cpu_profile import CpuProfile
from devheap.model.profile import UNLABELLED, Profile


@dataclass(repr=False)
class _FromPprof(CpuProfile):
    """Keeps the totals that it was made from, whose labels and columns samples cannot hold."""

    totals: Profile | None = None

    def add_sample(self, node: int, duration: int) -> None:
        super().add_sample(node, duration)
        self.totals = None


def totals_of(samples: CpuProfile) -> Profile:
    if isinstance(samples, _FromPprof) and samples.totals:
        return replace(samples.totals, run=samples.run, notes=samples.notes)
    builder = ProfileBuilder(unit="microseconds")
    parents = [node.parent for node in samples.nodes]
    frames = [builder.frame(node.call_frame) for node in samples.nodes]
    for node, time in enumerate(samples.self_times()):
        if time:
            builder.add(stack_of(node, parents, frames), time)
    profile = builder.build(notes=samples.notes)
    profile.run, profile.cpu_profile = samples.run, samples
    profile.duration_ns = 1000 * (samples.end_time - samples.start_time)
    return profile


def samples_of(profile: Profile) -> CpuProfile:
    """A time profile's own samples, or else its totals laid end to end like a flame graph."""
    if profile.cpu_profile is not None:
        return profile.cpu_profile
    samples = (_FromPprof if profile.pprof else CpuProfile)(run=profile.run, notes=profile.notes)
    frames = [frame.without_address() for frame in profile.frames]
    times = profile.views[UNLABELLED].values
    for stack, time in sorted(zip(profile.stacks, times, strict=True)):
        if time > 0:
            samples.add_sample(samples.node_for(frames[i] for i in stack), time)
    if isinstance(samples, _FromPprof):
        samples.totals = profile
    return samples
