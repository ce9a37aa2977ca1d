"""Threads of our own, which the program and its profiles do not see."""

import _signal  # type: ignore[import-not-found]

from devheap.capture.extension import core
from devheap.capture.snapshot_scope import hidden
from devheap.capture.unpatched import thread
from devheap.system import IS_WINDOWS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def start_unseen_thread(work: "Callable[[], object]") -> None:
    """`threading` does not list it, no profile shows it, and exit does not wait for it."""
    if IS_WINDOWS:
        thread.start_new_thread(_run, (work,))
        return
    # It inherits this mask, so the program's signals keep going to the program's threads.
    mask = _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals())
    try:
        thread.start_new_thread(_run, (work,))
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _run(work: "Callable[[], object]") -> None:
    core.pause()
    with hidden():
        work()
