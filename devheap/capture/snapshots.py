"""Takes heap snapshots. It runs inside the program, so it imports next to nothing."""

import _signal  # type: ignore[import-not-found]
import errno
import os
import sys

from devheap.capture.extension import core, require_known_layouts, unobserved
from devheap.capture.sampler import Sampler, running_samplers
from devheap.capture.snapshot_scope import scope
from devheap.errors import Error, UsageError
from devheap.files import StrPath, draft_name, is_special, remove_draft, whole_file
from devheap.system import is_linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    Moment = tuple[int, int, int, int]
    """The fields of a `Tick` in _native/snapshot/identity.h."""

_OWNER_ONLY = 0o600
_LATEST_TIME = 2**32 - 1
_FRAMES_NEEDED = 100
_LACK_OF_MEMORY = (
    "not enough memory for a heap snapshot, which takes about 80 bytes for each object; "
    "take it earlier"
)


_proof: list[bool] = []


def _require_layouts() -> None:
    require_known_layouts("a snapshot")
    if not _proof:
        with unobserved():
            _proof.append(core.prove_snapshot_layouts(_Specimen(), _suspended_generator()))
    require_known_layouts("a snapshot", _proof[0])


class _Specimen:
    def __init__(self) -> None:
        self.value = ...


def _suspended_generator() -> object:
    def hold(value: object) -> "Iterator[object]":
        for number in range(100):  # Often enough for Python to specialise the instructions.
            abs(number.real + 1)
        yield None

    next(generator := hold(...))
    return generator


class Snapshot:
    """The heap as it is when this is made. It keeps none of the program's objects alive.

    Stacks come from `sampler`, or else from the running one that samples most often.
    """

    def __init__(
        self,
        *,
        redact: bool = False,
        sampler: Sampler | None = None,
        moments: "Sequence[Moment]" = (),
        occasion: str = "asked",
    ) -> None:
        _require_layouts()
        # Not `with unobserved()`: before 3.14 its `__exit__` would show, as held by C code.
        core.pause()
        try:
            sampler = sampler or _densest_sampler()
            recorder = sampler._recorder if sampler else None
            self._graph = core.HeapGraph(scope(occasion), redact, recorder, _ticks(moments))
            self.node_count = self._graph.node_count()
        except MemoryError:
            raise Error(_LACK_OF_MEMORY) from None
        finally:
            core.unpause()

    def chunks(self) -> "Iterator[bytes]":
        """The file's text, all ASCII, in pieces of about 128 KiB. It can be read once."""
        return iter(self._graph.read_text, b"")


def packed(numbers: "Iterable[int]") -> bytes:
    """As C's array of `uint64_t`."""
    return b"".join(number.to_bytes(8, sys.byteorder) for number in numbers)


def _densest_sampler() -> Sampler | None:
    return min(running_samplers(), key=lambda sampler: sampler.interval, default=None)


def _ticks(moments: "Sequence[Moment]") -> bytes:
    # DevTools' clock lasts 71 minutes. Past that, a second on its axis stands for a minute.
    scale = 1
    while moments and moments[-1][0] // scale > _LATEST_TIME:
        scale *= 60
    return packed(field for time, *others in moments for field in (time // scale, *others))


def _timeline_moments(path: str) -> "list[Moment]":
    sampler = _densest_sampler()
    if sampler is None or sampler._clock is None:
        raise UsageError(
            f"{path}: a timeline needs every allocation recorded; write it inside "
            "`with devheap.Sampler(interval=1)`, or write a .heapsnapshot"
        )
    period, ordinals = sampler._clock.read()
    moments = [(0, 0, 0, 0)]
    for ordinal in memoryview(ordinals).cast("Q"):
        moments.append((len(moments) * period, max(ordinal, moments[-1][1]), 0, 0))
    return moments


def is_timeline(path: str) -> bool:
    return path.lower().endswith(".heaptimeline")


def write_heap_snapshot(path: StrPath, *, redact: bool = False) -> None:
    """Write every object and reference to a file that only its owner can read.

    While a sampler runs, sampled objects carry their allocation stacks. A path that ends in
    `.heaptimeline` adds their times, and needs a sampler with an interval of 1. `redact` leaves
    out the contents of strings, numbers and dict keys.
    """
    write_snapshot_here(path, redact)


def write_snapshot_here(path: StrPath, redact: bool, occasion: str = "asked") -> None:
    core.lend_frames(_FRAMES_NEEDED)  # The program may be at its recursion limit.
    try:
        with unobserved():
            name = os.fsdecode(path)
            moments = _timeline_moments(name) if is_timeline(name) else ()
        snapshot = Snapshot(redact=redact, moments=moments, occasion=occasion)
        with unobserved(), whole_file(name, _OWNER_ONLY) as stream:
            stream.writelines(snapshot.chunks())
    finally:
        core.lend_frames(-_FRAMES_NEEDED)


def write_snapshot_from_copy(path: StrPath, redact: bool = False) -> None:
    """The same from a forked copy, so that only this thread waits for longer than the fork."""
    core.lend_frames(_FRAMES_NEEDED)
    core.pause()
    try:
        _require_layouts()
        if is_timeline(name := os.fsdecode(path)) or is_special(path) or not is_linux():
            return write_heap_snapshot(path, redact=redact)
        sampler, target = _densest_sampler(), os.path.realpath(name)
        draft = draft_name(target)
        names = [os.fsencode(each) for each in (os.path.dirname(target), draft, target)]
        status = core.snapshot_from_copy(
            scope(), redact, sampler._recorder if sampler else None, *names
        )
        if status:
            remove_draft(draft)
            raise Error(f"cannot write {name}: {_cause_of_failure(status)}")
    finally:
        core.unpause()
        core.lend_frames(-_FRAMES_NEEDED)


class SnapshotCopy:
    """A forked copy that writes a snapshot while nobody waits. Its tables may take `budget`."""

    def __init__(self, path: str, redact: bool, occasion: str, budget: int) -> None:
        _require_layouts()
        sampler, target = _densest_sampler(), os.path.realpath(path)
        self._path, self._draft, self.failure = path, draft_name(target), ""
        names = [os.fsencode(each) for each in (os.path.dirname(target), self._draft, target)]
        recorder = sampler._recorder if sampler else None
        self.pid = core.start_snapshot_copy(scope(occasion), redact, recorder, budget, *names)
        if self.pid < 0:
            raise Error(f"cannot write {path}: {_cause_of_failure(-self.pid)}")

    def poll(self, kill: bool = False) -> bool:
        """Whether it has ended. After that, it must not be asked again."""
        if status := core.poll_copy(self.pid, kill):
            remove_draft(self._draft)
            self.failure = f"cannot write {self._path}: {_cause_of_failure(status)}"
        return status is not None


def _cause_of_failure(status: int) -> str:
    if status == -_signal.SIGKILL:
        return "the copy of the process that wrote it was killed, most likely for want of memory"
    if status < 0:
        return f"the copy of the process that wrote it died of signal {-status}"
    if status == errno.EAGAIN:
        return "no copy of the process can be made; raise the limit on the number of processes"
    return _LACK_OF_MEMORY if status == errno.ENOMEM else os.strerror(status)


def find_object(id: int) -> object:
    """The object that had this id in the last snapshot; LookupError if it has been freed.

    It walks the heap until it meets the object, so it can take as long as a snapshot.
    """
    with unobserved():
        return core.find_object(scope(), id if 0 < id < 2**32 else 0)
