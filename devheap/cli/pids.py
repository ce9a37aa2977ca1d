"""A number in place of FILE: a process that devheap is recording."""

import os
from collections.abc import Sequence
from contextlib import suppress

from devheap.errors import Error
from devheap.model.notes import Note
from devheap.model.profile import Profile


def is_pid(name: str) -> bool:
    return name.isascii() and name.isdecimal() and not os.path.lexists(name)


def read_workers(pid: int) -> dict[int, Profile]:
    """By pid. One that is still below the floor has no file, and is not woken to be asked."""
    from devheap.processes.finding import find_process
    from devheap.processes.reading import read_from_outside

    profiles = {}
    for worker in _workers_of(pid):
        with suppress(Error, OSError):  # It has just ended.
            if profile := read_from_outside(find_process(worker)):
                profiles[worker] = profile
    return profiles


def about_workers(pid: int, given: Sequence[str]) -> list[Note]:
    """A server's master holds little, so its profile alone would mislead."""
    others = [str(worker) for worker in _workers_of(pid) if str(worker) not in given]
    listed = " ".join(others[:8]) + " ..." * bool(others[8:])
    text = f"this leaves out the processes that it started: {listed}; `devheap ps` has their sizes"
    return [Note("workers", text)] if others else []


def _workers_of(pid: int) -> list[int]:
    from devheap.processes.finding import list_processes

    parents = {process.pid: process.parent for process in list_processes()}
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]
