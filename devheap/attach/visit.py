"""Our side of a visit: sends the agent in, and waits for what it leaves in a folder."""

import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from devheap.attach import gdb, waking
from devheap.attach.failures import no_permission, no_process, other_python
from devheap.attach.script import script_for
from devheap.errors import Error
from devheap.processes import procfs

_POLL_SECONDS = 0.02
_SHORTEST_FOR_GDB = 20
_SECONDS_BEFORE_WAKING = 1
_SECONDS_TO_LEAVE = 2


def _status(pid: int) -> dict[str, str]:
    """Empty once the process has ended."""
    try:
        status = procfs.status(pid)
    except OSError:
        return {}
    return {} if status["State"][0] in "ZX" else status


class Visit:
    def __init__(self, pid: int, folder: Path, owner: int) -> None:
        self.pid, self._folder, self._owner = pid, folder, owner

    def has(self, *names: str) -> bool:
        return any((self._folder / name).exists() for name in names)

    def open(self, name: str) -> BinaryIO:
        """The target's user can write there, and must not lead root to any other file."""
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError):
            stream = os.fdopen(os.open(self._folder / name, flags), "rb")
            status = os.fstat(stream.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_uid == self._owner:
                return stream
            stream.close()
        raise Error(f"process {self.pid} left no {name} in {self._folder}; try again")

    def read(self, name: str) -> bytes:
        with self.open(name) as stream:
            return stream.read()

    def wait_for_start(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self._has_reached("started", "done"):
            if time.monotonic() > deadline:
                raise Error(
                    f"process {self.pid} did not answer in {timeout:g} s; its main thread must run "
                    "Python code for that, so wake it, as by a request, or raise --timeout"
                )

    def wait_for_end(self, meanwhile: Callable[[], object] = lambda: None) -> bool:
        """False if the program ended, and so cut the visit short."""
        while not self._has_reached("done"):
            meanwhile()
        return not self.read("done")

    def _has_reached(self, *names: str) -> bool:
        time.sleep(_POLL_SECONDS)
        is_alive = bool(_status(self.pid))
        if self.has("failed"):
            raise Error(f"in process {self.pid}: {self.read('failed').decode(errors='replace')}")
        if not (has_reached := self.has(*names)) and not is_alive:
            raise Error(
                f"process {self.pid} ended before it answered; `devheap run` keeps a profile "
                "that outlives its process"
            )
        return has_reached


@contextmanager
def visiting(pid: int, request: dict[str, object], timeout: float) -> Iterator[Visit]:
    """Within it the agent is at work, on `request`. Leaving early calls the agent back."""
    if not (status := _status(pid)):
        raise no_process(pid)
    owner = int(status["Uid"].split()[1])
    if status.get("TracerPid", "0") != "0" or os.geteuid() not in (0, owner):
        raise no_permission(pid)
    if status["State"][0] == "T":
        raise Error(f"process {pid} is stopped, and cannot answer; first `kill -CONT {pid}`")
    root, parent = _temporary_folder(pid)
    folder = Path(tempfile.mkdtemp(prefix="devheap-attach-", dir=root + parent))
    visit, its_name = Visit(pid, folder, owner), os.path.join(parent, folder.name)
    is_script_awaited = False
    try:
        script = script_for(its_name, request)
        (folder / "wanted").touch()
        (folder / "script.py").write_text(script)
        (folder / "script.py").chmod(0o644)
        if owner != os.geteuid():
            os.chown(folder, owner, -1)
        is_script_awaited = _remote_exec(pid, os.path.join(its_name, "script.py"))
        if not is_script_awaited:
            gdb.add_pending_call(pid, script, max(timeout, _SHORTEST_FOR_GDB))
        _wake_if_waiting(visit)
        visit.wait_for_start(timeout)
        yield visit
    finally:
        (folder / "wanted").unlink(missing_ok=True)
        deadline = time.monotonic() + _SECONDS_TO_LEAVE
        while (
            visit.has("started")
            and not visit.has("done", "failed")
            and _status(pid)
            and time.monotonic() < deadline
        ):
            time.sleep(_POLL_SECONDS)
        # Python complains if a script that it was sent is gone. That script then tidies up.
        if not is_script_awaited or visit.has("started", "done", "failed") or not _status(pid):
            shutil.rmtree(folder, ignore_errors=True)


def _temporary_folder(pid: int) -> tuple[str, str]:
    """A prefix for us, and a folder as the target names it. A service may have its own /tmp."""
    ours, root = tempfile.gettempdir(), f"/proc/{pid}/root"
    with suppress(OSError):
        if not (os.path.exists(root + ours) and os.path.samefile(root + ours, ours)):
            os.stat(f"{root}/tmp")
            return root, "/tmp"
    return "", ours


def _remote_exec(pid: int, script: str) -> bool:
    """False where it takes gdb."""
    if not hasattr(sys, "remote_exec"):
        return False
    try:
        getattr(sys, "remote_exec")(pid, script)  # noqa: B009
    except (OSError, RuntimeError) as error:
        if not _status(pid):
            raise no_process(pid) from None
        if "find the main thread" in str(error):  # Its script has ended, and other threads work on.
            return False
        raise no_permission(pid) if _is_denied(error) else other_python(pid, None, error) from None
    return True


def _wake_if_waiting(visit: Visit) -> None:
    """Any code that the main thread runs also brings it to the script that was sent before."""
    deadline = time.monotonic() + _SECONDS_BEFORE_WAKING
    while not visit.has("started", "done", "failed") and waking.is_waiting_on_lock(visit.pid):
        if time.monotonic() > deadline:
            with suppress(Error):  # Without gdb, the wait for an answer says what to do.
                gdb.add_pending_call(visit.pid, "pass", _SHORTEST_FOR_GDB, wake=True)
            return
        time.sleep(_POLL_SECONDS)


def _is_denied(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, PermissionError):
        error = error.__cause__ or error.__context__
    return error is not None
