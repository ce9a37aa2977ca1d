"""A progress bar on a terminal, for work that turns out to take over a second."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

DELAY_SECONDS = 1.0


class Activity:
    """Where the work has got to. The bar's thread only reads this."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.done = 0
        self.total: int | None = None

    def advance(self, done: int, total: int | None) -> None:
        # Once the file is read, how long the rest takes is unknown, and the bar pulses.
        self.done, self.total = done, None if done == total else total


@contextmanager
def showing_progress(label: str) -> Iterator[Activity]:
    activity = Activity(label)
    if not sys.stderr.isatty():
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
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    from devheap.render.escaping import printable

    console = Console(stderr=True)
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            done, total = activity.done, activity.total
            line = Table.grid(padding=(0, 1))
            line.add_row(
                Text(printable(activity.label), no_wrap=True),
                ProgressBar(total, done, width=30),
                f"{done / total:.0%}" if total else "",
            )
            live.update(line, refresh=True)
            if finished.wait(0.1):
                return
