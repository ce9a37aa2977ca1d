"""Records a trace: CPU samples, the heap's size, collections and class statistics."""

import atexit
import gc
import threading

from devheap.capture.cpu_profiler import DEFAULT_CPU_INTERVAL, CpuProfiler
from devheap.capture.extension import core, unobserved
from devheap.capture.sampler import Sampler
from devheap.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from devheap.model.trace import Trace


class Tracer:
    """Traces from its creation until `stop`. The heap's size is what `sampler` has live.

    Only one runs at a time.
    """

    def __init__(self, sampler: Sampler, interval: float | str = DEFAULT_CPU_INTERVAL) -> None:
        if sampler._recorder is None:
            raise Error("a trace needs a sampler that has been started")
        with unobserved():
            self._profiler = CpuProfiler(interval)
            try:
                self.recorder = core.TraceRecorder(self._profiler._begin(), sampler._recorder)
            except OSError as error:
                self._profiler.stop()
                raise Error(f"cannot start a trace: {error.strerror}") from error
            self._is_running = True
            self._callback = self.recorder.on_collection
            gc.callbacks.append(self._callback)
            self._name_threads()
            self._name_new_threads()
            atexit.register(self.stop)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def sees_collections(self) -> bool:
        """False once the program has taken our callback out."""
        return any(callback is self._callback for callback in gc.callbacks)

    def _name(self, thread: threading.Thread) -> None:
        # Not through its properties, which a subclass may have replaced.
        native_id, name = vars(thread).get("_native_id"), vars(thread).get("_name")
        if self._is_running and type(native_id) is int and type(name) is str:
            self.recorder.name_thread(native_id, name.encode(errors="backslashreplace"))

    def _name_threads(self) -> None:
        for thread in threading.enumerate():
            self._name(thread)

    def _name_new_threads(self) -> None:
        """A thread's name is gone when it ends, and `threading` has no hook for a start."""
        self._set_native_id = set_native_id = vars(threading.Thread)["_set_native_id"]

        def set_native_id_and_name(thread: threading.Thread) -> None:
            set_native_id(thread)
            self._name(thread)

        _set_thread_hook(set_native_id_and_name)

    def stop(self) -> None:
        if not self._is_running:
            return
        with unobserved():
            self._name_threads()
            self._is_running = False
            self.recorder.stop()
            self._profiler.stop()
            _set_thread_hook(self._set_native_id)
            if self.sees_collections:
                gc.callbacks.remove(self._callback)
            atexit.unregister(self.stop)

    def trace(self) -> "Trace":
        """While running or after."""
        with unobserved():
            image = self.recorder.image()
            if image is None:
                raise Error("this trace belongs to the parent process; start another here")
            from devheap.recording.cpu import CpuRecording
            from devheap.recording.trace import read_trace

            return read_trace(CpuRecording(image))


def _set_thread_hook(function: "Any") -> None:
    threading.Thread._set_native_id = function  # type: ignore[attr-defined]
