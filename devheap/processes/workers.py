"""Finds the processes that a process started, directly or through others."""

import os
from collections import defaultdict
from typing import NamedTuple


class Stat(NamedTuple):
    parent: int
    started: int


def read_stat(pid: int) -> Stat | None:
    """None once the process has ended."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] in b"ZX" else Stat(parent=int(fields[1]), started=int(fields[19]))


def descendants(first: int) -> list[int]:
    """`first` and all below it, parents first, whether or not we are recording them."""
    children = defaultdict(list)
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        if stat := read_stat(pid):
            children[stat.parent].append(pid)
    found = [first]
    for pid in found:
        found += sorted(children.pop(pid, ()))
    return found
