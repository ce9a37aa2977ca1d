"""A sampling heap profiler for Python whose files open in Chrome DevTools.

with devheap.Sampler() as sampler:
    work()
devheap.save(sampler.profile(), "work.heapprofile")

PYTEST_DONT_REWRITE: or pytest warns, under `devheap run`, that we were imported before it.
"""

import sys

from devheap.errors import Error, InvalidProfile

__version__ = "0.1.0"

# Names load on first use: whatever we import lands in the heap that we measure.
_HOMES = {
    **dict.fromkeys(
        ("diff", "leaks", "report", "rss", "spikes", "top", "tree", "why"), "devheap.api"
    ),
    "ASGIMiddleware": "devheap.labels.middleware",
    "WSGIMiddleware": "devheap.labels.middleware",
    "label": "devheap.labels.context",
    "label_celery_tasks": "devheap.labels.tasks",
    "ClusterSampler": "devheap.integrations.dask",
    "CpuProfile": "devheap.model.cpu_profile",
    "CpuProfiler": "devheap.capture.cpu_profiler",
    "listen": "devheap.inspector.listening",
    "load": "devheap.formats.loading",
    "save": "devheap.outputs",
    "validate": "devheap.formats.validating",
    "SamplingInfo": "devheap.model.sampling_info",
    "Sampler": "devheap.capture.sampler",
    "observe": "devheap.capture.observers",
    "write_heap_snapshot": "devheap.capture.snapshots",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from devheap.api import diff, leaks, report, rss, spikes, top, tree, why
    from devheap.capture.cpu_profiler import CpuProfiler
    from devheap.capture.observers import observe
    from devheap.capture.sampler import Sampler
    from devheap.capture.snapshots import write_heap_snapshot
    from devheap.formats.loading import load
    from devheap.formats.validating import validate
    from devheap.inspector.listening import listen
    from devheap.integrations.dask import ClusterSampler
    from devheap.labels.context import label
    from devheap.labels.middleware import ASGIMiddleware, WSGIMiddleware
    from devheap.labels.tasks import label_celery_tasks
    from devheap.model.cpu_profile import CpuProfile
    from devheap.model.sampling_info import SamplingInfo
    from devheap.outputs import save

__all__ = [
    "ASGIMiddleware",
    "ClusterSampler",
    "CpuProfile",
    "CpuProfiler",
    "Error",
    "InvalidProfile",
    "Sampler",
    "SamplingInfo",
    "WSGIMiddleware",
    "diff",
    "label",
    "label_celery_tasks",
    "leaks",
    "listen",
    "load",
    "observe",
    "report",
    "rss",
    "save",
    "spikes",
    "top",
    "tree",
    "validate",
    "why",
    "write_heap_snapshot",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext devheap` calls."""
    from devheap.integrations.ipython import register

    register(shell)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'devheap' has no attribute {name!r}")
    __import__(_HOMES[name])
    return getattr(sys.modules[_HOMES[name]], name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
