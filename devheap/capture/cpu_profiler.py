"""The sampling CPU profiler. Starting one imports next to nothing."""

import atexit

from devheap.capture.extension import core, require_known_layouts, unobserved
from devheap.capture.facts import process_facts
from devheap.errors import Error, UsageError
from devheap.system import require_linux
from devheap.units import parse_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self

    from devheap.model.cpu_profile import CpuProfile

DEFAULT_CPU_INTERVAL = 0.001


def parse_cpu_interval(value: object, what: str = "interval") -> float:
    seconds = parse_seconds(value, what)
    if not 1e-6 <= seconds <= 1:
        raise UsageError(f"{what} {value!r} is not from 1us to 1s; write it like 500us or 10ms")
    return seconds


class CpuProfiler:
    """Samples every Python thread as it uses the CPU, from `start` to `stop`.

    `interval` is the seconds of a thread's CPU time between samples. The kernel may allow only a
    longer one, which the profile's `facts` then give. `record_samples=False` keeps the call tree
    without the order of events. Any number of profilers can run at once.
    """

    def __init__(
        self, interval: float | str = DEFAULT_CPU_INTERVAL, *, record_samples: bool = True
    ) -> None:
        self.interval = parse_cpu_interval(interval)
        self.record_samples = record_samples
        self._recorder: core.CpuRecorder | None = None

    def __enter__(self) -> "Self":
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._recorder is not None and self._recorder.is_running()

    def start(self) -> "Self":
        """Begin a new recording; one that this profiler made before is dropped."""
        self._begin()
        with unobserved():
            # Once Python shuts down, it frees the frames of threads that may still be running.
            atexit.register(self.stop)
        return self

    def _begin(self) -> "core.CpuRecorder":
        if self.running:
            raise Error("this profiler is running already; stop it first, or make another")
        require_linux("the CPU profiler")
        require_known_layouts("a CPU profile")
        with unobserved():
            nanoseconds = round(self.interval * 1e9)
            try:
                recorder = core.CpuRecorder(nanoseconds, self.record_samples, process_facts())
            except OSError as error:
                raise Error(f"cannot start a CPU profile: {error.strerror}") from error
            self._recorder = recorder
        return recorder

    def stop(self) -> None:
        """Keep the profile as it is now. Does nothing if the profiler is not running."""
        if self._recorder is not None:
            self._recorder.stop()
            atexit.unregister(self.stop)

    def profile(self) -> "CpuProfile":
        """All threads on one timeline, while running or after."""
        if self._recorder is None:
            raise Error("this profiler has not been started; call start(), or use it in `with`")
        with unobserved():
            image = self._recorder.image()
            if image is None:
                raise Error("this profile belongs to the parent process; call start() again here")
            from devheap.recording.cpu import CpuRecording

            return CpuRecording(image).profile()
