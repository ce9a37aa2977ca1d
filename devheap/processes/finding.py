"""What /proc says of a recorded process. The kernel shows its maps only to its user and to root."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from devheap.errors import Error
from devheap.recording.sections import START_SIZE, state_in
from devheap.recording.tables import MAGIC, State

_DOORBELL = re.compile(rb"/memfd:devheap-doorbell-(\d+)")
_SHARED_FILE = re.compile(rb"^\S+ rw-s 00000000 \S+ \d+ +(/.*)$", re.MULTILINE)
_OUR_COPIES = "devheap-copy"


@dataclass
class Process:
    pid: int
    status: dict[str, str]
    """The fields of /proc/PID/status when it was found."""
    doorbell: int
    """The signal that asks it to look for a request."""
    shared_files: list[bytes]

    @property
    def parent(self) -> int:
        return int(self.status["PPid"])

    @property
    def own_pid(self) -> int:
        """As the process sees it, perhaps in a container."""
        return int(self.status.get("NSpid", str(self.pid)).split()[-1])

    @property
    def user(self) -> int:
        return int(self.status["Uid"].split()[1])

    def size(self, field: str) -> int:
        return int(self.status.get(field, "0").split()[0]) * 1024

    def path(self, inside: str) -> str:
        """Where we find a file that the process has under this name."""
        return f"/proc/{self.pid}/root{inside}"

    def command(self) -> list[str]:
        with open(f"/proc/{self.pid}/cmdline", "rb") as file:
            return list(map(os.fsdecode, file.read().rstrip(b"\0").split(b"\0")))

    def private_bytes(self) -> int:
        """The part of RSS that no other process shares."""
        with open(f"/proc/{self.pid}/smaps_rollup") as file:
            return 1024 * sum(map(int, re.findall(r"Private_(?:Clean|Dirty): +(\d+)", file.read())))

    def open_recording(self) -> BinaryIO | None:
        """None if it keeps its recording in memory, as a child below the floor does."""
        for name in self.shared_files:
            path = self.path(os.fsdecode(name.replace(b"\\012", b"\n")))
            with suppress(OSError, Error):
                if os.path.isfile(path) and self._is_own_recording(path):
                    return open(path, "rb", buffering=0)
        return None

    def _is_own_recording(self, path: str) -> bool:
        """A child has its parent's mapping for a moment, and another user may have the name."""
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            start, owner = file.read(START_SIZE), os.fstat(file.fileno()).st_uid
        return (
            owner in (0, self.user)
            and start.startswith(MAGIC)
            and state_in(start).pid == self.own_pid
        )

    def state(self) -> State | None:
        if (file := self.open_recording()) is None:
            return None
        with file:
            return state_in(file.read(START_SIZE))


def read_status(pid: int) -> dict[str, str]:
    with open(f"/proc/{pid}/status", errors="replace") as file:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in file)}


def find_process(pid: int) -> Process:
    try:
        status = read_status(pid)
        with open(f"/proc/{pid}/maps", "rb") as file:
            maps = file.read()
    except PermissionError:
        raise Error(f"process {pid} is not yours to read; try as its user, or as root") from None
    except OSError:
        raise Error(
            f"there is no file or process {pid}; `devheap ps` lists the processes"
        ) from None
    doorbell = _DOORBELL.search(maps)
    if not doorbell or status["Name"] == _OUR_COPIES or int(status["Tgid"]) != pid:
        raise Error(
            f"devheap is not recording process {pid}; `devheap ps` lists those that it is, "
            f"and `devheap attach {pid} -o FILE` samples any other"
        )
    return Process(pid, status, int(doorbell[1]), _SHARED_FILE.findall(maps))


def list_processes() -> list[Process]:
    processes = []
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with suppress(Error):
            processes.append(find_process(pid))
    return processes
