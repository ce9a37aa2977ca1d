"""Finds a running process's recording among files, for when its maps cannot be read."""

import glob
import os
import shlex
import stat
from collections.abc import Collection
from contextlib import suppress

from devheap.errors import Error
from devheap.recording.sections import START_SIZE, state_in
from devheap.recording.tables import MAGIC, Flag, State

_CLOCK_SLACK_NS = 10**8


def state_of_file(path: str, owners: Collection[int] | None = None) -> State | None:
    """None unless it is a recording in a plain file of one of `owners`."""
    with suppress(OSError, Error):
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return None
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            start, owner = file.read(START_SIZE), os.fstat(file.fileno()).st_uid
        if start.startswith(MAGIC) and (owners is None or owner in owners):
            return state_in(start)
    return None


class Recordings:
    """The unfinished recordings in each folder, which is read once."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, State]] = {}

    def of_process(self, own_pid: int, user: int, started: int, folders: list[str]) -> list[str]:
        """Newest first. One that began before the process is an earlier holder's of its pid."""
        spare_folders = glob.glob(f"/tmp/devheap-{'?' * 16}-{user}")
        found = {
            path: state.start_date
            for folder in [*folders, *spare_folders, *_output_folders()]
            for path, state in self._in(folder).items()
            if state.pid == own_pid and state.start_date >= started - _CLOCK_SLACK_NS
        }
        return sorted(found, key=found.__getitem__, reverse=True)

    def _in(self, folder: str) -> dict[str, State]:
        if folder not in self._folders:
            self._folders[folder] = states = {}
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    # Only a recording is read-only, which saves opening every other file.
                    with suppress(OSError):
                        state = None if entry.stat().st_mode & 0o222 else state_of_file(entry.path)
                        if state and not state.flags & (Flag.ENDED | Flag.ABANDONED):
                            states[entry.path] = state
        return self._folders[folder]


def _output_folders() -> list[str]:
    """The current one, and any in DEVHEAP_OPTIONS, which `docker exec` hands to us too."""
    with suppress(ValueError):
        words = shlex.split(os.environ.get("DEVHEAP_OPTIONS", ""))
        return [".", *(os.path.dirname(word[word.index("/") :]) for word in words if "/" in word)]
    return ["."]
