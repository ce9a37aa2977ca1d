"""Finds the processes that a process started, directly or through others."""

from collections import defaultdict

from devheap.processes import procfs


def descendants(first: int) -> list[int]:
    """`first` and all below it, parents first, whether or not we are recording them."""
    children = defaultdict(list)
    for pid in procfs.all_pids():
        if stat := procfs.stat(pid):
            children[stat.parent].append(pid)
    found = [first]
    for pid in found:
        found += sorted(children.pop(pid, ()))
    return found
