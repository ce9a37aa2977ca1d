"""The heap profilers that we compare. Each entry starts one, and returns what saves its file."""

import importlib
import os
from collections.abc import Callable

OUTPUT = "profile.heapprofile"
Finish = Callable[[], object]


def start_devheap(interval: str = "32KiB", native_frames: bool = False) -> Finish:
    import devheap

    sampler = devheap.Sampler(interval, seed=1, native_frames=native_frames).start()
    return lambda: devheap.save(sampler.profile(), OUTPUT)


def start_mprofile() -> Finish:
    importlib.import_module("mprofile").start(sample_rate=128 * 1024)
    return lambda: None


def start_ddtrace(interval: int | None = None) -> Finish:
    """Only its heap sampler, with nothing that reports to an agent."""
    for part in ("INSTRUMENTATION_TELEMETRY", "REMOTE_CONFIGURATION", "TRACE", "CRASHTRACKING"):
        os.environ[f"DD_{part}_ENABLED"] = "0"
    from ddtrace.internal.datadog.profiling import ddup
    from ddtrace.profiling.collector.memalloc import MemoryCollector

    ddup.config(env="", service="benchmark", version="", output_filename="ddtrace")
    ddup.start()
    MemoryCollector(heap_sample_size=interval).start()
    return lambda: None


def start_memray(**options: bool) -> Finish:
    import memray

    tracker = memray.Tracker(OUTPUT, **options)
    tracker.__enter__()
    return lambda: tracker.__exit__(None, None, None)


def start_tracemalloc() -> Finish:
    import tracemalloc

    tracemalloc.start(128)
    return lambda: tracemalloc.take_snapshot().dump(OUTPUT)


SAMPLERS: dict[str, Callable[[], Finish]] = {
    "none": lambda: lambda: None,
    "devheap": start_devheap,
    "devheap, 512 KiB": lambda: start_devheap("512KiB"),
    "devheap, native frames": lambda: start_devheap(native_frames=True),
    "ddtrace": start_ddtrace,
    "ddtrace, 32 KiB": lambda: start_ddtrace(32 * 1024),
    "mprofile, 128 KiB": start_mprofile,
}
TRACERS: dict[str, Callable[[], Finish]] = {
    "memray": start_memray,
    "memray, native frames": lambda: start_memray(native_traces=True),
    "memray, Python's allocators": lambda: start_memray(trace_python_allocators=True),
    "tracemalloc, 128 frames": start_tracemalloc,
}
PROFILERS = SAMPLERS | TRACERS
