"""Takes heap snapshots. It runs inside the program, so it imports next to nothing."""

import os
import sys

from devheap.capture.extension import core, unobserved
from devheap.capture.sampler import Sampler, running_samplers
from devheap.capture.snapshot_scope import scope
from devheap.errors import Error, UsageError
from devheap.files import StrPath, whole_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    Moment = tuple[int, int, int, int]
    """Microseconds from the start, then the fields of a `Tick` in _native/snapshot/identity.h."""

_OWNER_ONLY = 0o600
_LATEST_TIME = 2**32 - 1
_META = (
    b'{"node_fields":["type","name","id","self_size","edge_count","trace_node_id"],'
    b'"node_types":[["hidden","array","string","object","code","closure","regexp","number",'
    b'"native","synthetic","int","float"],"string","number","number","number","number"],'
    b'"edge_fields":["type","name_or_index","to_node"],'
    b'"edge_types":[["context","element","property","internal","hidden","shortcut","weak"],'
    b'"string_or_number","node"],'
    b'"trace_function_info_fields":["function_id","name","script_name","script_id","line",'
    b'"column"],'
    b'"trace_node_fields":["id","function_info_index","count","size","children"],'
    b'"sample_fields":["timestamp_us","last_assigned_id"],'
    b'"location_fields":["object_index","script_id","line","column"]}'
)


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
    ) -> None:
        # Not `with unobserved()`: before 3.14 its `__exit__` would show, as held by C code.
        core.pause()
        try:
            sampler = sampler or _densest_sampler()
            self._interval = sampler.interval if sampler else None
            ticks = packed(field for moment in moments for field in moment[1:])
            recorder = sampler._recorder if sampler else None
            self._graph = core.HeapGraph(scope(), redact, recorder, ticks)
            self._samples = _samples([moment[0] for moment in moments], ticks.cast("Q")[1::3])
            self.node_count = self._graph.counts()[0]
        except MemoryError:
            raise Error(
                "not enough memory for a heap snapshot, which takes about 80 bytes for each "
                "object; take it earlier"
            ) from None
        finally:
            core.unpause()

    def chunks(self) -> "Iterator[bytes]":
        """The file's text, all ASCII, in pieces of about 128 KiB."""
        facts = b'"version":1' + (b',"interval":%d' % self._interval if self._interval else b"")
        yield (
            b'{"snapshot":{"meta":%b,"node_count":%d,"edge_count":%d,"trace_function_count":%d,'
            b'"devheap":{%b}}' % (_META, *self._graph.counts(), facts)
        )
        for key in ("nodes", "edges", "trace_function_infos", "trace_tree"):
            yield from self._array(key)
        yield b',\n"samples":[%b],\n"locations":[]' % self._samples
        yield from self._array("strings")
        yield b"}\n"

    def _array(self, key: str) -> "Iterator[bytes]":
        yield b',\n"%b":[' % key.encode()
        number = 0
        while chunk := self._graph.chunk(key, number):
            yield chunk
            number += 1
        yield b"]"


def packed(numbers: "Iterable[int]") -> memoryview:
    """As C's array of `uint64_t`."""
    return memoryview(bytearray().join(number.to_bytes(8, sys.byteorder) for number in numbers))


def _densest_sampler() -> Sampler | None:
    return min(running_samplers(), key=lambda sampler: sampler.interval, default=None)


def _samples(times: list[int], last_ids: "Iterable[int]") -> bytes:
    # DevTools' clock lasts 71 minutes. Past that, a second on its axis stands for a minute.
    while times and times[-1] > _LATEST_TIME:
        times = [time // 60 for time in times]
    return b",".join(b"%d,%d" % pair for pair in zip(times, last_ids, strict=True))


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
    with unobserved():
        name = os.fsdecode(path)
        moments = _timeline_moments(name) if is_timeline(name) else ()
    snapshot = Snapshot(redact=redact, moments=moments)
    with unobserved(), whole_file(name, _OWNER_ONLY) as stream:
        stream.writelines(snapshot.chunks())


def find_object(id: int) -> object:
    """The object that had this id in the last snapshot; LookupError if it has been freed.

    It walks the heap until it meets the object, so it can take as long as a snapshot.
    """
    with unobserved():
        return core.find_object(scope(), id if 0 < id < 2**32 else 0)
