"""A progress bar on a terminal, for work that turns out to take over a second."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from devheap.render.escaping import printable

DELAY_SECONDS = 1.0
_BAR = 20


class Activity:
    """Where the work has got to. The bar's thread only reads this."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.done = 0
        self.total: int | None = None

    def advance(self, done: int, total: int | None) -> None:
        # Once the file is read, how long the rest takes is unknown, and a spinner replaces the bar.
        self.done, self.total = done, None if done == total else total

    def update(self, label: str, done: int, total: int | None) -> None:
        self.label = label
        self.advance(done, total)


@contextmanager
def showing_progress(label: str) -> Iterator[Activity]:
    activity = Activity(label)
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield activity
        return
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(activity, finished), daemon=True)
    painter.start()
    try:
        yield activity
    finally:
        finished.set()
        painter.join()


def _paint(activity: Activity, finished: threading.Event) -> None:
    if finished.wait(DELAY_SECONDS):
        return
    for turn in count():
        done, total = activity.done, activity.total
        filled = _BAR * done // total if total else 0
        bar = f"[{'#' * filled:{_BAR}}] {done / total:4.0%}" if total else "|/-\\"[turn % 4]
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - len(bar) - 2
        label = printable(activity.label)[: max(0, room)]
        print(f"\r{label} {bar}\x1b[K", end="", file=sys.stderr, flush=True)
        if finished.wait(0.1):
            break
    print("\r\x1b[K", end="", file=sys.stderr, flush=True)
