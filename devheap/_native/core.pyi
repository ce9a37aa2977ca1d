"""The C extension. Its parts are described in their headers."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType

# module.c

SYSTEM: str
"""Which of the folders for a system it was built with: linux, other_posix or windows."""

def resident_sizes() -> tuple[int, int]:
    """RSS and its anonymous part; 0 where unknown."""

def can_read_objects() -> bool:
    """Whether this build of Python has passed the checks in cpython/proofs.c."""

# bindings/recorder.c

class Recorder:
    def __init__(
        self,
        interval: int,
        depth: int,
        seed: int,
        native: bool,
        facts: bytes,
        native_frames: bool = False,
        only_this_thread: bool = False,
        /,
    ) -> None: ...
    def start(self) -> bool:
        """Returns whether it sees malloc and mmap."""
    def stop(self) -> None: ...
    def image(self) -> bytes:
        """A copy of its tables, which `devheap.recording.heap` reads."""
    def measure_rss(self, is_last: bool, /) -> None:
        """Reads what RSS is made of now. After the last, what we do ourselves cannot change it."""
    def totals(self) -> tuple[int, int]:
        """The live and the peak bytes."""
    def keep_in_file(
        self,
        path: bytes,
        stem: bytes,
        is_child: bool,
        floor: int,
        limit: int,
        spare: bytes = b"",
        /,
    ) -> None: ...
    def note_complaint(self) -> bool:
        """Notes that the user knows of a failed write. True the first time."""

def set_own_folder(folder: str, /) -> None: ...
def pause() -> None:
    """Stops counting this thread's allocations, until as many calls of `unpause`."""

def unpause() -> None: ...
def prepare_for_shutdown() -> None: ...

# bindings/labels.c

class Request:
    def ask_django(self) -> None: ...
    def next_part(self, parts: Iterator[bytes], /) -> bytes:
        """`next(parts)`, as part of this request."""
    def end(self) -> None: ...

class WSGICaller:
    """Calls `self.app` as a request, and passes a streamed body through `self._streamed`."""

    def __call__(
        self, environ: dict[str, object], start_response: Callable[..., object]
    ) -> Iterable[bytes]: ...

def begin_asgi_request(scope: object, /) -> Request:
    """It is the current request until its `end`."""

def count_label(pair: bytes, /) -> None:
    """Notes that a key and its value, each ended by NUL, have been entered once more."""

def begin_routes(routes: ModuleType, /) -> None: ...
def begin_labels(text_type: type[bytes], /) -> None:
    """A sample gets the labels in any context variable whose value has this type."""

# bindings/stepper.c

class Stepper:
    """Runs from its creation. `deliver` is called at a safe point when any has events."""

    def __init__(self, step: int, deliver: Callable[[], None], /) -> None: ...
    def stop(self) -> None: ...
    def take(self) -> tuple[int, int, int] | None: ...
    def set_step(self, step: int, /) -> None: ...

def report_unraisable(error: BaseException, culprit: object, /) -> None: ...

# linux/cpu/bindings.c

class CpuRecorder:
    """Runs from its creation."""

    def __init__(self, nanoseconds: int, record_samples: bool, facts: bytes, /) -> None: ...
    def stop(self) -> None: ...
    def is_running(self) -> bool: ...
    def image(self) -> bytes | None:
        """What `devheap.recording.cpu` reads. None if it was running at a fork."""
    def write_at_ending(self) -> None: ...

# linux/trace/bindings.c

class TraceRecorder:
    """Runs from its creation."""

    def __init__(self, cpu: CpuRecorder, heap: Recorder, /) -> None: ...
    def on_collection(self, phase: str, details: dict[str, int], /) -> None:
        """For `gc.callbacks`."""
    def name_thread(self, native_id: int, name: bytes, /) -> None: ...
    def stop(self) -> None: ...
    def image(self) -> bytes | None:
        """The CPU recorder's image, and after it what `devheap.recording.trace` reads."""
    def write_at_ending(self) -> None: ...

# bindings/process.c

def arrange_ending(
    recorder: Recorder, command: list[bytes], environment: list[bytes], first_process: int, /
) -> None: ...
def ending_is_arranged() -> bool: ...
def call_at_program_end(
    function: Callable[[], None], posix: ModuleType, signal: ModuleType, atexit: ModuleType, /
) -> None:
    """Puts stand-ins in those modules, and in `threading` if that is loaded."""

def dump(path: bytes, /) -> int:
    """The finisher's exit status, or a negated errno if it did not run."""

def make_room(stem: bytes, limit: int, with_other_runs: bool, /) -> None:
    """See process/disk_limit.h. `stem` is absolute."""

def set_up_alarm(signal_number: int, /) -> None: ...
def end_alarm() -> None: ...
def wait_for_alarm(seconds: float, may_be_left_alone: bool, /) -> str:
    """Gives "time", "signal" or "end"."""

def is_in_use(path: bytes, /) -> bool:
    """Whether a running process is recording to that file."""

def say(line: bytes, /) -> None:
    """Writes to standard error, unless the program has given that number to a file of its own."""

# windows/bindings.c

def end_with_this_process(pid: int, /) -> None: ...

# bindings/threads.c

def call_deferring_gc(function: Callable[[], None], /) -> None:
    """No collection starts by itself meanwhile, except during `nap` and our other long waits."""

def start_own_thread(function: Callable[[], None], /) -> None:
    """Calls it as `call_deferring_gc` does, on a thread that a fork does not warn of."""

def set_doorbell(answer: Callable[[], None] | None, /) -> None:
    """Has `answer` called on such a thread when another process asks; see process/doorbell.h."""

def nap(seconds: float, /) -> None:
    """For less than a second."""

def stop_deferring_gc_after_fork() -> None: ...

# bindings/snapshot.c

Scope = tuple[
    tuple[object, ...], tuple[int, ...], dict[int, object], tuple[str, ...], tuple[int, ...], bytes
]
"""The first fields of `WalkOptions`, in snapshot/walk.h."""

class HeapGraph:
    """The heap at one instant. `ticks` holds the `Tick`s of snapshot/identity.h."""

    def __init__(
        self, scope: Scope, redact: bool, recorder: Recorder | None, ticks: bytes, /
    ) -> None: ...
    def node_count(self) -> int: ...
    def read_text(self) -> bytes:
        """The next piece of the file; empty past the last."""

def snapshot_from_copy(
    scope: Scope, redact: bool, recorder: Recorder | None, /, *folder_draft_and_path: bytes
) -> int:
    """0, an errno, or the negated number of the signal that killed the copy."""

def start_snapshot_copy(
    scope: Scope, redact: bool, recorder: Recorder | None, budget: int, /, *names: bytes
) -> int:
    """The same without waiting: the copy's pid, or a negated errno."""

def prove_snapshot_layouts(instance: object, generator: object, /) -> bool: ...
def remembers_snapshot() -> bool: ...
def forget_snapshots() -> None: ...
def lend_frames(count: int, /) -> None:
    """Let this thread go deeper than the recursion limit. A negative count takes that back."""

def find_object(scope: Scope, id: int, /) -> object: ...

# bindings/trigger.c; snapshot/trigger.h describes it

def start_trigger(recorder: Recorder, at_safe_point: Callable[[], None], /) -> None: ...
def stop_trigger() -> None: ...
def set_trigger(level: int, copy: int, fatal_level: int, /) -> None: ...
def wait_for_trigger(seconds: float, /) -> bool:
    """Until the level is reached or another thread names a copy. A negative time has no end."""

def poll_copy(pid: int, kill: bool, /) -> int | None:
    """None while it runs; else as `snapshot_from_copy`."""

# bindings/preview.c; a name is the inside of a JSON string

def object_name(object: object, /) -> bytes: ...
def object_fields(object: object, /) -> tuple[list[tuple[bytes, object]], int]:
    """The first 100 attributes and items, and how many there are."""

# bindings/timeline.c

class Clock:
    """Runs as long as it exists. All its bytes are arrays of 64-bit numbers."""

    def __init__(self, recorder: Recorder, /) -> None: ...
    def read(self) -> tuple[int, bytes]:
        """A period in microseconds, and the last ordinal of each period so far, or 0."""
    def tally_live_blocks(self, ordinals: bytes, /) -> tuple[int, bytes]:
        """The last ordinal; and the count and bytes up to each of these, and after them all."""

def reserve_ids(count: int, /) -> int:
    """Sets this many snapshot ids aside, and gives the last."""

# bindings/sockets.c

class Socket:
    """Takes a descriptor over. Once the program has closed that, calls raise EBADF."""

    def __init__(self, descriptor: int, /) -> None: ...
    def accept(self) -> Socket: ...
    def receive(self, seconds: float, /) -> bytes:
        """A negative time has no end; any other ends in TimeoutError."""
    def send(self, data: bytes, stall_seconds: float, /) -> None: ...
    def shut_down(self) -> None: ...
    def close(self) -> None: ...

# bindings/graphs.c; graphs/search.h describes the first two

def breadth_first(*arrays: array[int] | bytearray) -> None: ...
def dominator_tree(*arrays: array[int] | bytearray) -> None: ...
def mark_reached(*arrays: array[int] | bytearray) -> int:
    """Takes first_edges, targets, usable, marks, starts and a queue. Marks what the starts reach
    without entering a marked node, and gives how many: those are the first in the queue."""

def mark_outermost(*arrays: array[int] | bytearray) -> None:
    """Takes members, ends, sizes_before, marks and sizes. Marks the members (rising positions in
    the dominator tree) that no other member dominates, and gives what each of those retains."""

# bindings/columns.c; devheap.columns describes them

def parse_column(text: bytes, /) -> bytes | None:
    """`1,2,3` as 32-bit numbers. None for anything else, which a JSON parser must then judge."""

def find_strings(text: bytearray, start: int, /) -> bytes | None:
    """Where each string of `"a","b"]` begins, and then the bracket. None as above."""

def add_up_column(values: Sequence[int], /) -> int: ...
def largest_in_column(values: Sequence[int], /) -> int: ...
def accumulate_column(*columns: Sequence[int]) -> None: ...
def gather_column(*columns: Sequence[int]) -> None: ...
def scatter_column(*columns: Sequence[int]) -> None: ...
def nonzero_in_column(values: Sequence[int], /) -> bytes: ...
def divide_column(values: Sequence[int], divisor: int, result: array[int], /) -> bool: ...
def group_column(*columns: Sequence[int]) -> None: ...

# bindings/lists.c

def bounds(values: object, depth: int, /) -> tuple[int, int] | None:
    """The least and greatest in lists nested this deep. None unless all are 64-bit integers."""

def renumbered(stacks: list[tuple[int, ...]], numbers: list[int], /) -> list[tuple[int, ...]]:
    """The stacks, with `numbers[frame]` in place of each frame."""

def last_marked(stacks: list[tuple[int, ...]], marks: bytes, /) -> list[int]:
    """Each stack's last frame whose mark is not 0, or else its last frame."""

def add_at(totals: list[int] | list[float], indexes: list[int], amounts: list[float], /) -> None:
    """Adds each amount to the total at its index."""

def add_rows(rows: list[list[int]], length: int, /) -> list[int]:
    """The sum of each column. It is exact up to 2**53."""

def parse_stacks(
    text: bytes, start: int, numbers: list[int], /
) -> tuple[list[tuple[int, ...]], int] | None:
    """`[[0,1],[2]]` as tuples of `numbers`' items, and where its last bracket is; else None."""

def path_to(node: int, parents: list[int], frames: list[int], limit: int, /) -> tuple[int, ...]:
    """The frames of the last `limit` nodes on the way from the root, which has none, to `node`."""

# bindings/heaptrack.c; devheap.formats.heaptrack describes it

def replay_heaptrack(
    text: bytes,
    start: int,
    addresses: int,
    kinds: bytearray,
    traces: bytearray,
    totals: bytearray,
    /,
) -> tuple[int, int]:
    """Stops at the first line that it does not know. Gives its offset, and the lines before it."""

def heaptrack_stack(
    trace: int, traces: bytearray, paths: list[tuple[int, ...]], limit: int, /
) -> tuple[int, ...]:
    """Outermost first, and cut once it has `limit` frames. `paths` has each address's frames."""
