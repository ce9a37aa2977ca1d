"""A process and the recorded ones below it, read from their files. None is ever signalled."""

import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from devheap.errors import Error
from devheap.model.combining import merge
from devheap.model.profile import Profile, View
from devheap.processes.finding import Process, find_process
from devheap.processes.reading import read_from_outside


class Member(NamedTuple):
    process: Process
    profile: Profile | None
    """None while it has no file, as a worker below the floor has not."""


class Scrape(NamedTuple):
    members: list[Member]
    total: Profile
    """Their sum. Its `allocated` view also keeps what ended workers had when last read."""


class _Stat(NamedTuple):
    parent: int
    started: int


class Family:
    """The first process need not be recorded itself: it may be a shell or a supervisor."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._first = _stat(pid)
        self._lock = threading.Lock()
        # Scrapers subtract one scrape's allocations from the next's, so the sum must never fall.
        self._last_read: dict[int, Profile] = {}
        self._ended: list[Profile] = []

    def has_ended(self) -> bool:
        now = _stat(self.pid)
        return not (now and self._first and now.started == self._first.started)

    def may_yet_be_read(self) -> bool:
        """Whether it is alive and ours to read. It may only be starting."""
        with suppress(OSError), open(f"/proc/{self.pid}/maps", "rb"):
            return not self.has_ended()
        return False

    def read(self) -> Scrape:
        with self._lock:
            pids = [] if self.has_ended() else _with_descendants(self.pid)
            members = [member for pid in pids if (member := _read_member(pid))]
            if not members:
                find_process(self.pid)  # Says why not.
            current = {process.pid: _as_served(profile) for process, profile in members if profile}
            self._retire(pids, current)
            unread = [_without_live(p) for pid, p in self._last_read.items() if pid not in current]
            self._last_read |= current
            parts = [*current.values(), *unread, *self._ended]
            if not parts:
                raise Error(
                    f"process {self.pid} records in memory only, as one below --child-floor does"
                )
        total = merge(parts)
        total.start_ns, total.duration_ns = time.time_ns(), None
        if missing := len(members) - len(current):
            total.notes.append(f"left out for want of a file, as below --child-floor: {missing}")
        return Scrape(members, total)

    def _retire(self, pids: list[int], current: dict[int, Profile]) -> None:
        ended = [
            _without_live(self._last_read.pop(pid))
            for pid, last in list(self._last_read.items())
            # An exec, or a pid that comes round again, starts another recording.
            if pid not in pids or current.get(pid, last).start_ns != last.start_ns
        ]
        if ended:
            self._ended = [merge([*self._ended, *ended])]


def _stat(pid: int) -> _Stat | None:
    """None once the process has ended."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] in b"ZX" else _Stat(parent=int(fields[1]), started=int(fields[19]))


def _with_descendants(first: int) -> list[int]:
    children = defaultdict(list)
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        if stat := _stat(pid):
            children[stat.parent].append(pid)
    found = [first]
    for pid in found:
        found += sorted(children.pop(pid, ()))
    return found


def _read_member(pid: int) -> Member | None:
    with suppress(Error, OSError):  # It is not recorded, or has just ended.
        process = find_process(pid)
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
