"""A process and the recorded ones below it, read from their files. None is ever signalled."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from devheap.errors import Error
from devheap.model.combining import merge
from devheap.model.profile import Profile, View
from devheap.processes import procfs
from devheap.processes.finding import Process, find_process, take_census
from devheap.processes.reading import read_from_outside
from devheap.processes.workers import descendants


class Member(NamedTuple):
    process: Process
    profile: Profile | None
    """None while it has no file, as a worker below the floor has not."""


class Scrape(NamedTuple):
    members: list[Member]
    total: Profile
    """Their sum. Its `allocated` view also keeps what ended workers had when last read."""
    unread: int
    """How many processes have no file yet."""


class Family:
    """The first process need not be recorded itself: it may be a shell or a supervisor.

    With no pid, it is every recorded process that we may read.
    """

    def __init__(self, pid: int | None) -> None:
        self.pid = pid
        self._first = procfs.stat(pid) if pid is not None else None
        self._lock = threading.Lock()
        # Scrapers subtract one scrape's allocations from the next's, so the sum must never fall.
        self._last_read: dict[int, Profile] = {}
        self._ended: list[Profile] = []

    def has_ended(self) -> bool:
        if self.pid is None:
            return False
        now = procfs.stat(self.pid)
        return not (now and self._first and now.started == self._first.started)

    def may_yet_be_read(self) -> bool:
        """Whether it is alive and ours to read. It may only be starting."""
        if self.pid is None:
            return True
        with suppress(OSError), open(f"/proc/{self.pid}/maps", "rb"):
            return not self.has_ended()
        return False

    def _pids(self) -> list[int]:
        if self.pid is None:
            return procfs.all_pids()
        return [] if self.has_ended() else descendants(self.pid)

    def read(self) -> Scrape:
        with self._lock:
            processes, hidden = take_census(pids := self._pids())
            members = [member for process in processes if (member := _read_member(process))]
            if not members and self.pid is not None:
                find_process(self.pid)  # Says why not.
            current = {process.pid: _as_served(profile) for process, profile in members if profile}
            self._retire(pids, current)
            unread = [_without_live(p) for pid, p in self._last_read.items() if pid not in current]
            self._last_read |= current
            parts = [*current.values(), *unread, *self._ended]
            if not parts:
                raise Error(
                    "devheap is recording no process that this user may read"
                    if self.pid is None
                    else f"process {self.pid} has no file to read, as when below --child-floor"
                )
        total = merge(parts)
        total.start_ns, total.duration_ns = time.time_ns(), None
        if missing := len(members) - len(current) + len(hidden):
            total.notes.append(f"processes left out because they have no file yet: {missing}")
        return Scrape(members, total, missing)

    def _retire(self, pids: list[int], current: dict[int, Profile]) -> None:
        ended = [
            _without_live(self._last_read.pop(pid))
            for pid, last in list(self._last_read.items())
            # An exec, or a pid that comes round again, starts another recording.
            if pid not in pids or current.get(pid, last).start_ns != last.start_ns
        ]
        if ended:
            self._ended = [merge([*self._ended, *ended])]


def _read_member(process: Process) -> Member | None:
    with suppress(Error, OSError):  # It has just ended.
        return Member(process, read_from_outside(process))
    return None


def _as_served(profile: Profile) -> Profile:
    """Go has no peak, and the peaks of several workers add up to nothing that ever was."""
    views = {name: profile.views[name] for name in ("live", "allocated")}
    return replace(profile, views=views, history=None)


def _without_live(profile: Profile) -> Profile:
    zeros = [0] * len(profile.stacks)
    nothing = View(zeros, zeros, None, [0.0] * len(zeros))
    return replace(profile, views=profile.views | {"live": nothing}, notes=[])
