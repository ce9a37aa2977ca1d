"""The files that a run writes beside its own: its children's profiles, and dumps."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from devheap.run.settings import Settings


class SideFile(NamedTuple):
    path: str
    pid: int | None
    is_dump: bool
    size: int
    changed_ns: int


def list_side_files(settings: Settings) -> list[SideFile]:
    """Those of this run alone, oldest first."""
    folder, stem = os.path.split(settings.stem)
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
    """Removes old dumps, then old children's files, then `newest`. Returns what is left."""
    files = list_side_files(settings)
    files.sort(key=lambda file: (file.path == newest, not file.is_dump))
    excess = sum(file.size for file in files) - settings.max_disk
    kept = []
    for file in files:
        if excess <= 0:
            kept.append(file)
            continue
        excess -= file.size
        with suppress(OSError):
            os.unlink(file.path)
    return kept
