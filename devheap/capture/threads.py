"""Threads of our own, which the program and its profiles do not see."""

from _signal import SIG_SETMASK, pthread_sigmask, valid_signals  # type: ignore[import-not-found]

from devheap.capture.extension import core
from devheap.capture.snapshot_scope import hidden
from devheap.capture.unpatched import thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def start_unseen_thread(work: "Callable[[], object]") -> None:
    """`threading` does not list it, no profile shows it, and exit does not wait for it."""
    # It inherits this mask, so the program's signals keep going to the program's threads.
    mask = pthread_sigmask(SIG_SETMASK, valid_signals())
    try:
        thread.start_new_thread(_run, (work,))
    finally:
        pthread_sigmask(SIG_SETMASK, mask)


def _run(work: "Callable[[], object]") -> None:
    core.pause()
    with hidden():
        work()
