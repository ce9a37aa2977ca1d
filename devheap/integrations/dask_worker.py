"""The part of a `ClusterSampler` that runs in each Dask worker."""

import os
from typing import Any

from distributed import WorkerPlugin

from devheap.capture.sampler import Sampler

# By plugin name: the worker that stands for the process, and its sampler.
_samplers: dict[str, tuple[str, Sampler]] = {}


class SamplingPlugin(WorkerPlugin):
    """The scheduler hands this to every worker. Its event log tells who came and who left."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.name = f"devheap-{os.urandom(8).hex()}"
        self.settings = settings

    async def setup(self, worker: Any) -> None:
        # Workers that are threads of one process would each count all of it.
        if self.name not in _samplers:
            _samplers[self.name] = worker.address, Sampler(**self.settings).start()
            worker.log_event(self.name, {"address": worker.address, "image": None})

    async def teardown(self, worker: Any) -> None:
        """A worker that is retired leaves its recording with the scheduler."""
        if image := take_image(self.name, True, worker):
            message = {"address": worker.address, "image": image}
            await worker.scheduler.log_event(topic=self.name, msg=message)


def take_image(name: str, is_last: bool, dask_worker: Any) -> bytes | None:
    address, sampler = _samplers.get(name, (None, None))
    if sampler is None or address != dask_worker.address:
        return None
    if is_last:
        sampler.stop()
        del _samplers[name]
    return sampler._image()
