"""A sampling heap profiler for Python whose files open in Chrome DevTools.

with devheap.Sampler() as sampler:
    work()
devheap.save(sampler.profile(), "work.heapprofile")
"""

import sys

from devheap.errors import Error, InvalidProfile

__version__ = "0.1.0"

# Names load on first use: whatever we import lands in the heap that we measure.
_HOMES = {
    "CpuProfile": "devheap.model.cpu_profile",
    "load": "devheap.formats.loading",
    "save": "devheap.formats.saving",
    "validate": "devheap.formats.validating",
    "SamplingInfo": "devheap.model.sampling_info",
    "Sampler": "devheap.capture.sampler",
    "observe": "devheap.capture.observers",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from devheap.capture.observers import observe
    from devheap.capture.sampler import Sampler
    from devheap.formats.loading import load
    from devheap.formats.saving import save
    from devheap.formats.validating import validate
    from devheap.model.cpu_profile import CpuProfile
    from devheap.model.sampling_info import SamplingInfo

__all__ = [
    "CpuProfile",
    "Error",
    "InvalidProfile",
    "Sampler",
    "SamplingInfo",
    "load",
    "observe",
    "save",
    "validate",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'devheap' has no attribute {name!r}")
    __import__(_HOMES[name])
    return getattr(sys.modules[_HOMES[name]], name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
