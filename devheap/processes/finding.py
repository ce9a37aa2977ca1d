"""What /proc says of a recorded process. A field that the kernel lacks, as gVisor may, is None."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from devheap.errors import Error
from devheap.processes import procfs
from devheap.processes.recordings import Recordings, state_of_file
from devheap.recording.sections import START_SIZE, state_in
from devheap.recording.tables import State

_DOORBELL = re.compile(rb"^\S+ (\S+) .*/memfd:devheap-doorbell-(\d+)", re.MULTILINE)
_SHARED_FILE = re.compile(rb"^\S+ rw-s 00000000 \S+ \d+ +(/.*)$", re.MULTILINE)
_OUR_COPIES = "devheap-copy"


class Doorbell(NamedTuple):
    """See `_native/process/doorbell.h`."""

    signal: int
    """0 if the program has its own use for every signal that we could take."""
    acknowledgement: bytes


@dataclass
class Process:
    pid: int
    status: dict[str, str]
    """The fields of /proc/PID/status when it was found."""
    doorbell: Doorbell | None
    """None if we may not read its maps, and so know it only by its file."""
    files: list[str]
    """Those that may be its recording, by the paths at which we can open them."""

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

    def size(self, field: str) -> int | None:
        return int(self.status[field].split()[0]) * 1024 if field in self.status else None

    def path(self, inside: str) -> str:
        """Where we find a file that the process has under this name."""
        root = f"/proc/{self.pid}/root"
        return root + inside if os.path.isdir(root) else inside

    def command(self) -> list[str]:
        return list(map(os.fsdecode, procfs.read(self.pid, "cmdline").rstrip(b"\0").split(b"\0")))

    def private_bytes(self) -> int | None:
        """The part of RSS that no other process shares."""
        with suppress(OSError):
            text = procfs.read(self.pid, "smaps_rollup")
            return 1024 * sum(map(int, re.findall(rb"Private_(?:Clean|Dirty): +(\d+)", text)))
        return None

    def recording_path(self) -> str | None:
        """None if it keeps its recording in memory, as a child below the floor does.

        A child has its parent's mapping for a moment, and another user may have the name.
        """
        for path in self.files:
            state = state_of_file(path, owners=(0, self.user))
            if state and state.pid == self.own_pid:
                return path
        return None

    def shortest_recording_path(self) -> str | None:
        """Without the way through /proc, if we see the same files as the process."""
        path = self.recording_path()
        with suppress(OSError):
            if path and os.path.samefile(
                path, plain := path.removeprefix(f"/proc/{self.pid}/root")
            ):
                return plain
        return path

    def open_recording(self) -> BinaryIO | None:
        with suppress(OSError):
            if path := self.recording_path():
                return open(path, "rb", buffering=0)
        return None

    def state(self) -> State | None:
        if (file := self.open_recording()) is None:
            return None
        with file:
            return state_in(file.read(START_SIZE))


class NotPermitted(Error):
    def __init__(self, pid: int) -> None:
        super().__init__(
            f"process {pid} is not yours to read, and no recording of it was found; try as its "
            "user or as root with CAP_SYS_PTRACE, or give the path of its file"
        )


def read_doorbell(pid: int) -> Doorbell | None:
    return _doorbell_in(procfs.read(pid, "maps"))


def _doorbell_in(maps: bytes) -> Doorbell | None:
    found = _DOORBELL.search(maps) if b"devheap-doorbell" in maps else None
    return Doorbell(int(found[2]), found[1]) if found else None


def find_process(pid: int, recordings: Recordings | None = None) -> Process:
    """`recordings` saves reading the same folders again for each of several processes."""
    try:
        process = Process(pid, procfs.status(pid), None, [])
        is_program = process.status["Name"] != _OUR_COPIES and int(process.status["Tgid"]) == pid
        if is_program and not _find_in_maps(process):
            _find_by_file(process, recordings or Recordings())
    except PermissionError:
        raise NotPermitted(pid) from None
    except OSError:
        raise Error(
            f"there is no file or process {pid}; `devheap ps` lists the processes"
        ) from None
    if not (process.doorbell or process.files):
        raise Error(
            f"devheap is not recording process {pid}; `devheap ps` lists those that it is, "
            f"and `devheap attach {pid} -o FILE` samples any other"
        )
    return process


def _find_in_maps(process: Process) -> bool:
    """False if they cannot be read. Once a process has changed user, that takes CAP_SYS_PTRACE."""
    try:
        maps = procfs.read(process.pid, "maps")
    except (PermissionError, FileNotFoundError):
        return False
    if doorbell := _doorbell_in(maps):
        names = [name.replace(b"\\012", b"\n") for name in _SHARED_FILE.findall(maps)]
        process.doorbell = doorbell
        process.files = [process.path(os.fsdecode(name)) for name in names]
    return True


def _find_by_file(process: Process, recordings: Recordings) -> None:
    """Looks beside the recording of its nearest recorded ancestor, and where runs usually write."""
    beside: list[str] = []
    pid = process.parent
    with suppress(OSError):
        while pid and not beside:
            ancestor = Process(pid, procfs.status(pid), None, [])
            if _find_in_maps(ancestor) and (path := ancestor.recording_path()):
                beside = [os.path.dirname(path)]
            pid = ancestor.parent
    started = procfs.start_date(process.pid)
    process.files = recordings.of_process(process.own_pid, process.user, started, beside)
    if not process.files:
        raise PermissionError


class Census(NamedTuple):
    processes: list[Process]
    hidden: list[int]
    """Children of those, which we may not inspect and whose files we did not find."""


def take_census(pids: list[int] | None = None) -> Census:
    processes, denied, recordings = [], [], Recordings()
    for pid in procfs.all_pids() if pids is None else pids:
        try:
            processes.append(find_process(pid, recordings))
        except NotPermitted:
            denied.append(pid)
        except Error:
            pass
    recorded = {process.pid for process in processes}
    stats = {pid: procfs.stat(pid) for pid in denied}
    return Census(processes, [p for p, stat in stats.items() if stat and stat.parent in recorded])


def list_processes() -> list[Process]:
    return take_census().processes
