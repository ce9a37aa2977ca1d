"""The files that a run writes beside its own: its children's profiles, and dumps."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from devheap.run.settings import Settings


class SideFile(NamedTuple):
    path: str
    pid: int | None
    is_dump: bool
    size: int
    changed_ns: int


def list_side_files(settings: Settings, folder: str = "") -> list[SideFile]:
    """Those of this run alone, oldest first."""
    folder, stem = folder or os.path.dirname(settings.stem), os.path.basename(settings.stem)
    pattern = re.compile(
        re.escape(stem) + r"(?=\..*\.)(?:\.(\d+)(?:-\d+)?)?(\.dump-\d+)?"
        r"\.(?(2)heap(?:profile|snapshot|timeline)|heapprofile)"
    )
    files = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if match := pattern.fullmatch(entry.name):
                with suppress(OSError):
                    status = entry.stat()
                    pid, is_dump = int(match[1]) if match[1] else None, bool(match[2])
                    files.append(
                        SideFile(entry.path, pid, is_dump, status.st_size, status.st_mtime_ns)
                    )
    ours = [file for file in files if file.changed_ns >= settings.started_ns]
    return sorted(ours, key=lambda file: file.changed_ns)


def keep_within_limit(settings: Settings, newest: str = "") -> list[SideFile]:
    """Removes files until the rest fit --max-disk, and returns those, oldest first."""
    files = list_side_files(settings, os.path.dirname(newest))
    excess, removed = sum(file.size for file in files) - settings.max_disk, set()
    for file in _in_order_of_removal(files, newest) if excess > 0 else ():
        with suppress(OSError):
            os.unlink(file.path)
        removed.add(file.path)
        if (excess := excess - file.size) <= 0:
            break
    return [file for file in files if file.path not in removed]


def _in_order_of_removal(files: list[SideFile], newest: str) -> Iterator[SideFile]:
    """A series of dumps is thinned out, and keeps its baseline and its last for the longest."""
    series: dict[tuple[int | None, str], list[SideFile]] = {}
    for file in files:
        if file.is_dump:
            series.setdefault((file.pid, os.path.splitext(file.path)[1]), []).append(file)
    while True:
        fullest = max(
            series.values(), key=lambda dumps: sum(f.size for f in dumps[1:-1]), default=[]
        )
        if len(fullest) < 3:
            break
        times = [file.changed_ns for file in fullest]
        yield fullest.pop(min(range(1, len(times) - 1), key=lambda n: times[n + 1] - times[n - 1]))
    ends = {file for dumps in series.values() for file in dumps}
    rest = [file for file in files if not file.is_dump or file in ends]
    yield from sorted(rest, key=lambda file: (file.path == newest, not _is_snapshot(file)))


def _is_snapshot(file: SideFile) -> bool:
    return not file.path.endswith(".heapprofile")
