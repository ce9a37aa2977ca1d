"""The C extension. Its parts are described in their headers."""

from collections.abc import Callable
from types import ModuleType

# bindings/recorder.c

class Recorder:
    def __init__(
        self, interval: int, depth: int, seed: int, native: bool, facts: bytes, /
    ) -> None: ...
    def start(self) -> bool:
        """Returns whether it sees malloc and mmap."""
    def stop(self) -> None: ...
    def image(self) -> bytes:
        """A copy of its tables, which `devheap.model.recording` reads."""
    def totals(self) -> tuple[int, int]:
        """The live and the peak bytes."""
    def keep_in_file(
        self, path: bytes, stem: bytes, is_child: bool, floor: int, limit: int, run_start: int, /
    ) -> None: ...
    def note_complaint(self) -> bool:
        """Notes that the user knows of a failed write. True the first time."""

def set_own_folder(folder: str, /) -> None: ...
def pause() -> None:
    """Stops counting this thread's allocations, until as many calls of `unpause`."""

def unpause() -> None: ...
def prepare_for_shutdown() -> None: ...

# bindings/stepper.c

class Stepper:
    """Runs from its creation. `deliver` is called at a safe point when any has events."""

    def __init__(self, step: int, deliver: Callable[[], None], /) -> None: ...
    def stop(self) -> None: ...
    def take(self) -> tuple[int, int, int] | None: ...
    def set_step(self, step: int, /) -> None: ...

def report_unraisable(error: BaseException, culprit: object, /) -> None: ...

# bindings/process.c

def arrange_ending(
    recorder: Recorder, command: list[bytes], environment: list[bytes], /
) -> None: ...
def ending_is_arranged() -> bool: ...
def call_at_program_end(
    function: Callable[[], None], posix: ModuleType, threading: ModuleType, /
) -> None:
    """Replaces `posix._exit` and `threading._shutdown`."""

def dump(path: bytes, /) -> int:
    """The finisher's exit status."""

def set_up_alarm(signal_number: int, /) -> None: ...
def ring_alarm() -> None: ...
def wait_for_alarm(seconds: float, /) -> bool: ...
