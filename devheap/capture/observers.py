"""Calls a function each time so many bytes have been allocated, after V8's observers."""

from _thread import allocate_lock, get_ident
from collections.abc import Callable
from typing import NamedTuple, Self

from devheap.capture.extension import core, unobserved
from devheap.errors import UsageError
from devheap.system import after_fork_in_child
from devheap.units import parse_size

Step = int | str | Callable[[], int | str]


class AllocationEvent(NamedTuple):
    bytes_allocated: int
    """Since this observer's last event."""
    address: int
    """Of the block that crossed the step, which may have been freed since."""
    size: int


_open: list["Observer"] = []


class Observer:
    """Observes from its creation until `close`, or the end of its `with` block."""

    def __init__(self, step: Step, callback: Callable[[AllocationEvent], object]) -> None:
        if not callable(callback):
            raise UsageError(f"callback {callback!r} is not a function")
        self._next_step = step if callable(step) else None
        self._callback = callback
        self._delivering = allocate_lock()
        self._deliverer: int | None = None
        with unobserved():
            first = parse_size(step() if callable(step) else step, "step")
            self._stepper = core.Stepper(first, _deliver_all)
            _open.append(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop, and deliver what is waiting: from its own callback, once that has returned."""
        with unobserved():
            self._stepper.stop()
            if self._deliverer != get_ident():
                # Two callbacks that close each other's observer must not wait for each other.
                in_callback = any(other._deliverer == get_ident() for other in _open)
                self._deliver(wait=not in_callback)
            if self in _open:
                _open.remove(self)

    def _deliver(self, wait: bool) -> None:
        if not self._delivering.acquire(wait):
            return
        try:
            self._deliverer = get_ident()
            while event := self._stepper.take():
                _call_reporting(self._callback, AllocationEvent(*event))
                if self._next_step is not None:
                    _call_reporting(self._take_next_step, self._next_step)
        finally:
            self._deliverer = None
            self._delivering.release()

    def _take_next_step(self, next_step: Callable[[], int | str]) -> None:
        self._stepper.set_step(parse_size(next_step(), "step"))


def observe(step: Step, callback: Callable[[AllocationEvent], object]) -> Observer:
    """Call `callback(event)` for each `step` bytes that the process allocates.

    `step` may be a function that gives each next step. Callbacks run at the next safe point, and
    what they allocate is not observed.
    """
    return Observer(step, callback)


def _call_reporting(function: Callable[..., object], argument: object) -> None:
    try:
        function(argument)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        core.report_unraisable(error, function)


def _deliver_all() -> None:
    for observer in _open.copy():
        observer._deliver(wait=False)


def _free_locks_of_lost_threads() -> None:
    for observer in _open:
        if observer._deliverer != get_ident():
            observer._delivering, observer._deliverer = allocate_lock(), None


after_fork_in_child(_free_locks_of_lost_threads)
