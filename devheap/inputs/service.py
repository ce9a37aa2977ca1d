"""Treats a process and its workers as one service, with those workers that have ended."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from devheap.formats.loading import peek_at_run
from devheap.model.profile import Profile

_Key = TypeVar("_Key")

_NAME = re.compile(r"(?P<stem>.*?)(?:\.(?P<pid>\d+)(?:-\d+)?)?(?:\.dump-\d+)?\.heapprofile", re.S)
_SHORTEST_SHUTDOWN_NS, _LONGEST_SHUTDOWN_NS = 2 * 10**9, 35 * 10**9


def stem_of(path: str, pid: int | None) -> str:
    """What the files of one run share: a worker's is `STEM.PID.heapprofile`."""
    if not (found := _NAME.fullmatch(path)):
        return os.path.splitext(path)[0]
    return found["stem"] if found["pid"] in (None, str(pid)) else path[: found.end("pid")]


def workers_files(stem: str, since_ns: int) -> dict[str, Profile]:
    """By path, the outline of each worker's file or dump, unless it is from an earlier run."""
    folder, name = os.path.split(stem)
    found = {}
    with suppress(OSError):
        for each in sorted(os.listdir(folder or os.curdir)):
            parts = _NAME.fullmatch(each)
            if parts and parts["pid"] and parts["stem"] == name:
                header = peek_at_run(path := os.path.join(folder, each))
                if header and (header.start_ns or 0) >= since_ns:
                    found[path] = header
    return found


def files_of_pid(pid: int, folders: list[str]) -> list[str]:
    """Those that are named after it."""
    found = []
    for folder in folders:
        with suppress(OSError):
            names = (_NAME.fullmatch(name) for name in os.listdir(folder))
            found += [os.path.join(folder, n[0]) for n in names if n and n["pid"] == str(pid)]
    return found


def below(pids: set[int], files: dict[str, Profile]) -> dict[str, Profile]:
    """The files of the processes that these started, directly or through others."""
    found, known = {}, set(pids)
    for path, header in sorted(files.items(), key=lambda pair: pair[1].start_ns or 0):
        if header.run.parent in known:
            found[path] = header
            known.add(header.run.pid or 0)
    return found


def gone_before_the_end(processes: Mapping[_Key, tuple[str, Profile]]) -> set[_Key]:
    """Takes each one's path and outline. Runs that have nothing to do with each other all count."""
    services: dict[str, dict[_Key, Profile]] = defaultdict(dict)
    stems: dict[int | None, tuple[str, Profile]] = {}
    for key, (path, header) in sorted(processes.items(), key=lambda pair: pair[1][1].start_ns or 0):
        stem = stem_of(os.path.abspath(path), header.run.pid)
        if parent := stems.get(header.run.parent):
            stem = parent[0] if (parent[1].end_ns or 0) >= (header.start_ns or 0) else stem
        stems[header.run.pid] = stem, header
        services[stem][key] = header
    return {key for service in services.values() for key in _gone(service)}


def _gone(service: dict[_Key, Profile]) -> list[_Key]:
    """Workers that stop together take a while, and one that is killed may have been idle."""
    first, *_ = headers = list(service.values())
    last_start = max(header.start_ns or 0 for header in headers)
    end = max(header.end_ns or 0 for header in headers)
    shutdown = (end - (first.start_ns or 0)) // 20
    shutdown = min(max(_SHORTEST_SHUTDOWN_NS, shutdown), _LONGEST_SHUTDOWN_NS)
    seen_running = max((h.end_ns or 0 for h in headers if h.run.ending == "running"), default=0)

    def is_gone(header: Profile) -> bool:
        ended = header.end_ns or 0
        if header.run.ending == "running":
            return False
        if ended < seen_running:
            return True
        if header.run.ending == first.run.ending == "killed":
            # All were killed together, unless another took its place.
            peers = (h for h in headers if h.run.parent == header.run.parent)
            return any((peer.start_ns or 0) > ended for peer in peers)
        return ended < max(last_start, end - shutdown)

    return [key for key, header in service.items() if is_gone(header)]
