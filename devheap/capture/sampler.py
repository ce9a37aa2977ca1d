"""The sampling heap profiler. Starting one imports next to nothing."""

import atexit
import os

from devheap.capture.extension import core, unobserved
from devheap.capture.facts import process_facts
from devheap.errors import Error, UsageError
from devheap.system import require_linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self

    from devheap.model.sampling_info import SamplingInfo

DEFAULT_INTERVAL = 32 * 1024
DEFAULT_DEPTH = 128
DEEPEST = 2999
"""With the `(truncated)` mark, the most frames that a profile holds."""

_running: list["Sampler"] = []


def running_samplers() -> list["Sampler"]:
    """Oldest first."""
    return _running.copy()


def check_depth(depth: object) -> int:
    if isinstance(depth, bool) or not isinstance(depth, int) or not 1 <= depth <= DEEPEST:
        raise UsageError(f"depth {depth!r} is not a whole number from 1 to {DEEPEST}")
    return depth


def _read_interval(interval: int | str) -> int:
    if type(interval) is int and 0 < interval < 2**32:  # This saves each child an import.
        return interval
    from devheap.units import parse_size

    return parse_size(interval, "interval")


class Sampler:
    """Samples the allocations of every thread, from `start` to `stop`.

    `interval` is the mean bytes between samples, and 1 records every allocation. `depth` is the
    frames kept, innermost first. A `seed` makes the sampling repeatable. `native` adds what C code
    takes from malloc and mmap, and `native_frames` its C, C++ and Rust frames.
    Any number of samplers can run at once.
    """

    def __init__(
        self,
        interval: int | str = DEFAULT_INTERVAL,
        depth: int = DEFAULT_DEPTH,
        seed: int | None = None,
        *,
        native: bool = True,
        native_frames: bool = False,
    ) -> None:
        if seed is not None and not isinstance(seed, int):
            raise UsageError(f"seed {seed!r} is not a whole number")
        if native_frames and not native:
            raise UsageError("native frames need native memory too; leave that on")
        if native_frames:
            require_linux("native_frames")
        self.interval = _read_interval(interval)
        self.depth = check_depth(depth)
        self.seed = seed
        self.native = native
        self.native_frames = native_frames
        self._only_this_thread = False
        self._recorder: core.Recorder | None = None
        self._clock: core.Clock | None = None
        """While it records every allocation: their times, for a timeline."""
        self._sees_native = False

    def __enter__(self) -> "Self":
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self in _running

    def start(self) -> "Self":
        """Begin a new recording; one that this sampler made before is dropped."""
        if self.running:
            raise Error("this sampler is running already; stop it first, or make another")
        # Once Python shuts down, it frees the frames of threads that may still be allocating.
        atexit.unregister(core.prepare_for_shutdown)
        atexit.register(core.prepare_for_shutdown)
        self._begin()
        return self

    def _begin(self) -> core.Recorder:
        with unobserved():
            seed = int.from_bytes(os.urandom(8)) if self.seed is None else self.seed % 2**64
            recorder = core.Recorder(
                self.interval,
                self.depth,
                seed,
                self.native,
                process_facts(),
                self.native_frames,
                self._only_this_thread,
            )
            self._sees_native = recorder.start()
            self._recorder = recorder
            self._clock = core.Clock(recorder) if self.interval == 1 else None
            _running.append(self)
        return recorder

    def stop(self) -> None:
        """Keep the profile as it is now. Does nothing if the sampler is not running."""
        if self._recorder is not None and self.running:
            _running.remove(self)
            self._recorder.stop()
            self._clock = None

    def profile(self, view: str = "live") -> "SamplingInfo":
        """The `live`, `peak` or `allocated` view, while running or after."""
        with unobserved():
            image = self._image()
            from devheap.model.sampling_info import SamplingInfo
            from devheap.recording.heap import read_recording

            profile = read_recording(image)
            if self.native and not self._sees_native:
                profile.notes.append(NO_NATIVE_HOOKS)
            return SamplingInfo(profile, view)

    def _image(self) -> bytes:
        if self._recorder is None:
            raise Error("this sampler has not been started; call start(), or use it in `with`")
        return self._recorder.image()


NO_NATIVE_HOOKS = "malloc and mmap cannot be hooked here, so only Python's allocators are sampled"
