"""The HeapProfiler domain: allocation sampling, snapshots and the allocation timeline."""

import gc
import io

from devheap.capture.sampler import DEEPEST, DEFAULT_DEPTH, Sampler
from devheap.capture.snapshots import Snapshot, find_object
from devheap.capture.timelines import Timeline
from devheap.capture.unpatched import time
from devheap.formats.devtools.heap_profile_writer import write_heap_profile
from devheap.inspector import protocol
from devheap.inspector.domains.base import Domain, Result, as_profile, command
from devheap.model import sampling_info  # noqa: F401  As in profiler.py.
from devheap.recording import heap  # noqa: F401

_SHORTEST_TICK_SECONDS = 0.18


class HeapProfiler(Domain):
    EVENTS = (
        "addHeapSnapshotChunk",
        "reportHeapSnapshotProgress",
        "heapStatsUpdate",
        "lastSeenObjectId",
    )
    _sampler: Sampler | None = None
    _view = "live"
    _timeline: Timeline | None = None
    _next_tick = 0.0

    @command("enable", "addInspectedHeapObject")
    def ignore(self, _: object) -> None:
        """There is nothing to set up, and no Console to inspect an object in."""

    @command("disable")
    def disable(self, _: object) -> None:
        self.close()

    @command("collectGarbage")
    def collect(self, _: object) -> None:
        gc.collect()

    @command("startSampling", parameters=protocol.StartSampling)
    def start_sampling(self, asked: protocol.StartSampling) -> None:
        self._stop_sampler()
        self._view = "allocated" if asked.include_major or asked.include_minor else "live"
        depth = min(asked.stack_depth, DEEPEST)
        self._sampler = Sampler(round(asked.sampling_interval), depth).start()

    @command("getSamplingProfile")
    def sampling_profile(self, _: object) -> Result:
        if self._sampler is None:
            raise protocol.Refusal("allocation sampling has not been started")
        profile = self._sampler.profile().profile
        self.client.announce_scripts(profile.frames)
        for note in write_heap_profile(profile, self._view, text := io.BytesIO()):
            self.client.warn(note.partition(";")[0])
        return as_profile(text.getvalue())

    @command("stopSampling")
    def stop_sampling(self, asked: object) -> Result:
        try:
            if self._sampler:
                self._sampler.stop()
            return self.sampling_profile(asked)
        finally:
            self._sampler = None

    @command("takeHeapSnapshot", parameters=protocol.TakeSnapshot)
    def take_snapshot(self, asked: protocol.TakeSnapshot) -> None:
        self._stream(Snapshot(redact=self.client.redact), asked)

    @command("startTrackingHeapObjects", parameters=protocol.StartTracking)
    def start_timeline(self, asked: protocol.StartTracking) -> None:
        self._stop_timeline()
        self._timeline = Timeline(DEFAULT_DEPTH if asked.track_allocations else 1)
        self.needs_ticks = True

    @command("stopTrackingHeapObjects", parameters=protocol.TakeSnapshot)
    def stop_timeline(self, asked: protocol.TakeSnapshot) -> None:
        if self._timeline is None:
            raise protocol.Refusal("no allocation timeline is being recorded")
        try:
            statistics = self._timeline.tick()
            snapshot = self._timeline.snapshot(redact=self.client.redact)
        finally:
            self._stop_timeline()
        self._report(*statistics)
        self._stream(snapshot, asked)

    @command("getObjectByHeapObjectId", parameters=protocol.GetObject)
    def find(self, asked: protocol.GetObject) -> Result:
        if self.client.redact:
            raise protocol.Refusal("this program was started with --redact, so it has no previews")
        try:
            found = find_object(int(asked.object_id))
        except (LookupError, ValueError):
            raise protocol.Refusal("that object is no longer there") from None
        return {"result": self.client.previews.describe(found, asked.object_group).wire()}

    def tick(self) -> None:
        if self._timeline and (began := time.monotonic()) >= self._next_tick:
            self._report(*self._timeline.tick())
            # A tick visits every live block, so space ticks to leave the program most of the time.
            self._next_tick = began + max(_SHORTEST_TICK_SECONDS, 5 * (time.monotonic() - began))

    def close(self) -> None:
        self._stop_sampler()
        self._stop_timeline()

    def _stop_sampler(self) -> None:
        if self._sampler:
            self._sampler.stop()
        self._sampler = None

    def _stop_timeline(self) -> None:
        if self._timeline:
            self._timeline.stop()
        self._timeline, self.needs_ticks = None, False

    def _report(self, last_id: int, changes: list[int]) -> None:
        if changes:
            self.client.tell("HeapProfiler.heapStatsUpdate", statsUpdate=changes)
        now = time.time() * 1000
        self.client.tell("HeapProfiler.lastSeenObjectId", lastSeenObjectId=last_id, timestamp=now)

    def _stream(self, snapshot: Snapshot, asked: protocol.TakeSnapshot) -> None:
        self.client.announce_scripts()
        if asked.report_progress:
            # DevTools drops the chunks that come before this.
            progress = {"done": snapshot.node_count, "total": snapshot.node_count}
            self.client.tell("HeapProfiler.reportHeapSnapshotProgress", **progress, finished=True)
        for chunk in snapshot.chunks():
            self.client.tell("HeapProfiler.addHeapSnapshotChunk", chunk=chunk.decode("ascii"))
