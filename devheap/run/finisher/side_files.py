"""The files that runs write beside the output: children's profiles, dumps, and other runs'."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from devheap.capture.extension import core
from devheap.run.settings import Settings

# What follows the stem; `_native/process/disk_limit.c` reads the same names.
_ENDING = re.compile(
    r"(?P<run>-\d+(?:-\d+)?)?(?:\.(?P<pid>\d+)(?:-\d+)?)?(?P<dump>\.dump-\d+)?"
    r"\.(?(dump)heap(?:profile|snapshot|timeline)|heapprofile)"
)


class SideFile(NamedTuple):
    path: str
    pid: int | None
    is_dump: bool
    size: int
    changed_ns: int
    run: str
    """What a later process under the same options added to the stem, such as `-4711`."""


def _list(stem: str, with_other_runs: bool) -> list[SideFile]:
    """Oldest first."""
    folder, name = os.path.split(stem)
    files = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            match = entry.name.startswith(name) and _ENDING.fullmatch(entry.name, len(name))
            if match and any(match.groups()) and (with_other_runs or not match["run"]):
                with suppress(OSError):
                    status, pid = entry.stat(), int(match["pid"]) if match["pid"] else None
                    facts = status.st_size, status.st_mtime_ns, match["run"] or ""
                    files.append(SideFile(entry.path, pid, bool(match["dump"]), *facts))
    return sorted(files, key=lambda file: file.changed_ns)


def list_side_files(settings: Settings, folder: str = "") -> list[SideFile]:
    """Those of this run alone, oldest first."""
    stem = os.path.join(folder, os.path.basename(settings.stem)) if folder else settings.stem
    return [file for file in _list(stem, False) if file.changed_ns >= settings.started_ns]


def keep_within_limit(settings: Settings, folder: str = "") -> None:
    """Removes files, of this run or of earlier ones, until the rest fit --max-disk."""
    stem = settings.shared_stem or settings.stem
    stem = os.path.join(folder, os.path.basename(stem)) if folder else stem
    files = _list(stem, settings.is_shared)
    excess = sum(file.size for file in files) - settings.max_disk
    for file in _thinned_out(files) if excess > 0 else ():
        with suppress(OSError):
            os.unlink(file.path)
        if (excess := excess - file.size) <= 0:
            break
    if excess > 0:
        core.make_room(os.fsencode(stem), settings.max_disk, settings.is_shared)


def _thinned_out(files: list[SideFile]) -> Iterator[SideFile]:
    """The dumps that are missed least. Each series keeps its first and its last."""
    series: dict[object, list[SideFile]] = {}
    for file in files:
        if file.is_dump:
            key = file.run, file.pid, os.path.splitext(file.path)[1]
            series.setdefault(key, []).append(file)
    while True:
        fullest = max(
            series.values(), key=lambda dumps: sum(f.size for f in dumps[1:-1]), default=[]
        )
        if len(fullest) < 3:
            break
        times = [file.changed_ns for file in fullest]
        yield fullest.pop(min(range(1, len(times) - 1), key=lambda n: times[n + 1] - times[n - 1]))
