"""Measures one run of one test: its peak, and what it leaves behind."""

import gc
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from devheap.capture.sampler import DEFAULT_INTERVAL, Sampler
from devheap.integrations.testing.limits import LEAK, PEAK, Limit
from devheap.model.profile import Profile, View

# With this many samples at the limit, one standard error is 1% of it.
_SAMPLES_AT_LIMIT = 10_000
_VIEWS = {PEAK: "peak", LEAK: "live"}


class Reading(NamedTuple):
    profile: Profile
    view: str

    @property
    def size(self) -> int:
        return sum(self.profile.views[self.view].values)


class Measurement:
    """Call `start`, `end_body` and `finish` in that order. A body may never start."""

    def __init__(self, test: str, limits: list[Limit]) -> None:
        self.limits = limits
        self.body_passed = False
        self.has_failed_subtest = False
        interval = min([DEFAULT_INTERVAL, *(limit.size // _SAMPLES_AT_LIMIT for limit in limits)])
        self._samplers: dict[str, Sampler] = {}
        for threads in sorted({limit.threads for limit in limits}) or ["all"]:
            self._samplers[threads] = sampler = Sampler(max(1, interval), seed=checksum(test))
            sampler._only_this_thread = threads == "current"
        self._profiles: dict[str, Profile] = {}

    @property
    def has_run(self) -> bool:
        return bool(self._profiles)

    def start(self) -> None:
        for sampler in self._samplers.values():
            sampler.start()

    def end_body(self) -> None:
        """The sampler of a leak limit runs on, to see what the teardown frees."""
        watching = {limit.threads for limit in self.limits if limit.name == LEAK}
        for threads in self._samplers.keys() - watching:
            self._samplers[threads].stop()
        self._profiles = {key: each.profile().profile for key, each in self._samplers.items()}

    def finish(self) -> None:
        for threads, sampler in self._samplers.items():
            if sampler.running:
                gc.collect()
                sampler.stop()
                if self.has_run:
                    later = sampler.profile().profile
                    self._profiles[threads] = _still_alive(self._profiles[threads], later)

    def reading(self, limit: Limit) -> Reading:
        return Reading(self._profiles[limit.threads], _VIEWS[limit.name])

    def peak(self) -> Reading:
        threads = next((limit.threads for limit in self.limits), "all")
        return Reading(self._profiles[threads], "peak")

    def exceeded(self) -> list[Limit]:
        limits = self.limits if self.body_passed else []
        return [limit for limit in limits if self.reading(limit).size > limit.size]


def checksum(test: str) -> int:
    return zlib.crc32(test.encode(errors="surrogatepass"))


def _still_alive(earlier: Profile, later: Profile) -> Profile:
    """`earlier` less what was freed since. What pytest allocated meanwhile stays out."""
    kept = dict(zip(_entries(later), later.views["live"].values, strict=True))
    live = earlier.views["live"]
    shares = [
        min(1, kept.get(entry, 0) / value) if value else 0
        for entry, value in zip(_entries(earlier), live.values, strict=True)
    ]

    def scaled(column: list[int] | list[float]) -> list[int]:
        return [round(number * share) for number, share in zip(column, shares, strict=True)]

    variances = None if live.variances is None else list(map(float, scaled(live.variances)))
    left = View(scaled(live.values), live.counts and scaled(live.counts), None, variances)
    return replace(earlier, views={**earlier.views, "live": left})


def _entries(profile: Profile) -> Iterator[object]:
    for index, stack in enumerate(profile.stacks):
        yield tuple(map(profile.frames.__getitem__, stack)), profile.labels_of(index)
