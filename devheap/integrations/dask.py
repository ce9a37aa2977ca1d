"""Samples every worker of a Dask cluster."""

from contextlib import suppress
from typing import Any, Self

from devheap.capture.sampler import DEFAULT_DEPTH, DEFAULT_INTERVAL, Sampler
from devheap.errors import Error
from devheap.model.combining import merge
from devheap.model.sampling_info import SamplingInfo
from devheap.recording.heap import read_recording


class ClusterSampler:
    """A `Sampler` in each worker of a `distributed.Client`, those that join later too."""

    def __init__(
        self,
        client: Any,
        interval: int | str = DEFAULT_INTERVAL,
        depth: int = DEFAULT_DEPTH,
        *,
        native: bool = True,
    ) -> None:
        checked = Sampler(interval, depth)
        self._settings = {"interval": checked.interval, "depth": depth, "native": native}
        self._client = client
        self._name: str | None = None
        self._images: dict[str, bytes | None] | None = None

    def __enter__(self) -> Self:
        from devheap.integrations.dask_worker import SamplingPlugin

        if self._name is not None:
            raise Error("this sampler is running already; make another")
        plugin = SamplingPlugin(self._settings)
        self._client.register_plugin(plugin)
        self._name = plugin.name
        return self

    def __exit__(self, *exception: object) -> None:
        name, self._name = self._name, None
        if name is not None:
            try:
                self._collect(name, is_last=True)
            finally:
                # A worker that has just died fails the call, but the others are still told.
                with suppress(OSError):
                    self._client.unregister_worker_plugin(name)

    def worker_profiles(self, view: str = "live") -> dict[str, SamplingInfo]:
        """By the worker's address, while running or after. One that died is missing."""
        if self._name is not None:
            self._collect(self._name, is_last=False)
        if self._images is None:
            raise Error("this sampler has not been started; use it in `with`")
        images = {address: image for address, image in self._images.items() if image}
        return {name: SamplingInfo(read_recording(image), view) for name, image in images.items()}

    def profile(self, view: str = "live") -> SamplingInfo:
        """The sum over the workers. Its `peak` is an upper bound."""
        workers = self.worker_profiles(view)
        if not workers:
            raise Error("no worker gave a profile; there were none, or all have died")
        merged = merge([info.profile for info in workers.values()])
        if lost := sorted(set(self._images or ()) - set(workers)):
            merged.notes.append(f"workers that died are left out: {', '.join(lost)}")
        return SamplingInfo(merged, view)

    def _collect(self, name: str, is_last: bool) -> None:
        from devheap.integrations.dask_worker import take_image

        answers = self._client.run(take_image, name, is_last, on_error="ignore")
        events = [event for _, event in self._client.get_events(name)]
        self._images = dict.fromkeys(event["address"] for event in events)
        for address, image in [*((e["address"], e["image"]) for e in events), *answers.items()]:
            if image:
                self._images[address] = bytes(image)
