"""The part of `attach` that runs in the target, on a thread of its own.

It keeps no descriptor open, and speaks through files in a folder: it leaves `started`, then
`result`, and last `done` or `failed`. It stops early if the folder's `wanted` goes.
"""

import atexit
import os
import sys

from devheap.capture.extension import core, unobserved
from devheap.capture.sampler import Sampler
from devheap.capture.snapshot_scope import hidden
from devheap.capture.snapshots import write_snapshot_from_copy
from devheap.capture.unpatched import thread, time

_POLL_SECONDS = 0.05
_SECONDS_FOR_LAST_WORDS = 5

_visits: list["_Visit"] = []


class _Visit:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.sampler: Sampler | None = None
        self.is_program_ending = False
        self.busy = thread.allocate_lock()

    def write(self, name: str, data: bytes = b"") -> None:
        with open(f"{self.folder}/draft", "wb") as file:
            file.write(data)
        os.rename(f"{self.folder}/draft", f"{self.folder}/{name}")

    def is_wanted(self) -> bool:
        return os.path.exists(f"{self.folder}/wanted")

    def sample(self, seconds: float, interval: int) -> None:
        self.sampler = Sampler(interval).start()
        # Handlers run last to first, and ours must come before the sampler's own.
        atexit.unregister(_finish_early)
        atexit.register(_finish_early)
        self.write("started")
        end = time.monotonic() + seconds
        while (
            (left := end - time.monotonic()) > 0 and self.is_wanted() and not self.is_program_ending
        ):
            core.nap(min(left, _POLL_SECONDS))

    def profile(self, seconds: float, interval: int) -> None:
        self.sample(seconds, interval)
        assert self.sampler is not None
        self.sampler.stop()
        self.write("result", self.sampler._image())

    def snapshot(self, seconds: float, interval: int, redact: bool) -> None:
        self.sample(seconds, interval) if seconds else self.write("started")
        had_snapshot = core.remembers_snapshot()
        try:
            if self.is_wanted():
                write_snapshot_from_copy(f"{self.folder}/result", redact)
        finally:
            if not had_snapshot:
                core.forget_snapshots()

    def inspect(self, host: str, port: int, packages: list[str], redact: bool) -> None:
        self.write("started")
        # The target's own packages come first. Ours serve where it has none.
        lent = [path for path in packages if path not in sys.path]
        sys.path += lent
        try:
            from devheap.inspector.address import Address
            from devheap.inspector.listening import Server, running_servers

            server = (running_servers or [Server(Address(host, port), redact)])[0]
        finally:
            for path in lent:
                sys.path.remove(path)
        self.write("result", "\n".join(server.announcement()).encode())


def serve(folder: str, task: str, **arguments: object) -> None:
    with unobserved(), hidden():
        _visits.append(visit := _Visit(folder))
        with visit.busy:
            try:
                try:
                    getattr(visit, task)(**arguments)
                finally:
                    if visit.sampler:
                        visit.sampler.stop()
                visit.write("done", b"ended" * visit.is_program_ending)
            except Exception as error:
                visit.write("failed", str(error).encode(errors="replace"))
            finally:
                _visits.remove(visit)


def _finish_early() -> None:
    """A program that ends during the visit still gives what was sampled until then."""
    for visit in _visits.copy():
        visit.is_program_ending = True
        visit.busy.acquire(timeout=_SECONDS_FOR_LAST_WORDS)


def _leave_to_parent() -> None:
    core.stop_deferring_gc_after_fork()
    while _visits:
        if sampler := _visits.pop().sampler:
            sampler.stop()


os.register_at_fork(after_in_child=_leave_to_parent)
