"""An allocation timeline that is watched while it is recorded, as DevTools does it live."""

from devheap.capture.extension import core, unobserved
from devheap.capture.sampler import DEFAULT_DEPTH, Sampler
from devheap.capture.snapshots import Snapshot, packed
from devheap.capture.unpatched import time


class Timeline:
    """Records every allocation from its creation to `stop`. Use it from one thread at a time.

    Each `tick` ends an interval and sets ids aside for its objects. `snapshot` hands those ids
    out, also to objects that a snapshot in the meantime has numbered otherwise.
    """

    def __init__(self, depth: int = DEFAULT_DEPTH) -> None:
        self._sampler = Sampler(1, depth).start()
        self._start = time.monotonic_ns()
        self._moments: list[tuple[int, int, int, int]] = []
        self._reported: list[tuple[int, int]] = []
        self._add_moment(0, 0)

    def _add_moment(self, ordinal: int, objects: int) -> None:
        elapsed = (time.monotonic_ns() - self._start) // 1000 if self._moments else 0
        self._moments.append((elapsed, ordinal, core.reserve_ids(objects), objects))

    def tick(self) -> tuple[int, list[int]]:
        """The last id so far, and the index, live blocks and live bytes of each changed interval.

        These are `lastSeenObjectId` and `heapStatsUpdate` in DevTools' protocol.
        """
        assert self._sampler._clock is not None, "the timeline has been stopped"
        with unobserved():
            ordinals = packed(moment[1] for moment in self._moments)
            ordinal, tallies = self._sampler._clock.tally_live_blocks(ordinals)
            numbers = memoryview(tallies).cast("Q")[2:]
            live = list(zip(numbers[::2], numbers[1::2], strict=True))
            self._add_moment(ordinal, live[-1][0])
            changes = [
                number
                for index, (now, before) in enumerate(
                    zip(live, [*self._reported, None], strict=True)
                )
                if now != before
                for number in (index, *now)
            ]
            self._reported = live
            return self._moments[-1][2], changes

    def snapshot(self, *, redact: bool = False) -> Snapshot:
        """Call it once, after a last `tick`, and before `stop`."""
        return Snapshot(redact=redact, sampler=self._sampler, moments=self._moments)

    def stop(self) -> None:
        self._sampler.stop()
