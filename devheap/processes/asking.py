"""Asks a recorded process for what only it can give; see mailboxes.py."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from devheap.errors import Error
from devheap.files import open_file_of
from devheap.processes import mailboxes, procfs
from devheap.processes.finding import Doorbell, Process, read_doorbell


@contextmanager
def asking(process: Process, wanted: str, seconds_to_begin: float) -> Iterator[BinaryIO]:
    """Waits for the answer, however long it takes once the process has begun on it."""
    if process.doorbell is None:
        raise Error(
            f"process {process.pid} has changed user, so asking it takes CAP_SYS_PTRACE "
            "(in Docker, --cap-add=SYS_PTRACE); its profile can be read without"
        )
    with ExitStack() as cleanup:
        folder = _make_mailbox(process, wanted, cleanup)
        try:
            _wait(process, folder, time.monotonic() + seconds_to_begin)
            with open_file_of(process.user, os.path.join(folder, mailboxes.DONE)) as reply:
                if complaint := reply.read(4096).decode(errors="replace"):
                    raise Error(f"process {process.pid} could not do it: {complaint}")
            answer = open_file_of(process.user, os.path.join(folder, mailboxes.ANSWER))
        except OSError as error:
            raise Error(
                f"process {process.pid} ended, or took its answer away: {error.strerror or error}"
            ) from None
    with answer:
        yield answer


def _make_mailbox(process: Process, wanted: str, cleanup: ExitStack) -> str:
    for parent in mailboxes.PARENTS:
        with suppress(OSError):
            # The path through the process goes when it ends, and we must still clean up.
            held = os.open(process.path(parent), os.O_PATH)
            cleanup.callback(os.close, held)
            prefix = mailboxes.prefix(process.own_pid)
            folder = tempfile.mkdtemp(prefix=prefix, dir=f"/proc/self/fd/{held}")
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            with open(os.path.join(folder, mailboxes.WANTED), "x") as request:
                request.write(wanted)
                os.fchown(request.fileno(), process.user, -1)
            os.chown(folder, process.user, -1, follow_symlinks=False)
            return folder
    raise Error(
        f"cannot write to {' or '.join(mailboxes.PARENTS)} of process {process.pid}; it needs one"
    )


def _wait(process: Process, folder: str, deadline: float) -> None:
    last_rung: Doorbell | None = None
    misses = 0
    while not os.path.lexists(os.path.join(folder, mailboxes.DONE)):
        status = procfs.status(process.pid)
        if status["State"].startswith("Z") and status.get("Threads", "1") == "1":
            raise Error(f"process {process.pid} ended before it had answered")
        if os.path.lexists(os.path.join(folder, mailboxes.WANTED)):
            if time.monotonic() > deadline:
                raise Error(
                    f"process {process.pid} does not answer: it is stopped, blocks every signal, "
                    "or has been in one call that holds the GIL or a lock of the C library"
                )
            # Only once our own handler has had the last signal is it safe to send another.
            if not (doorbell := _usable_doorbell(process.pid, status)):
                # A process that is ending looks the same for a moment.
                if (misses := misses + 1) > 50:
                    raise Error(f"process {process.pid} has reset its signals, so cannot be asked")
            elif doorbell != last_rung:
                os.kill(process.pid, doorbell.signal)
                last_rung = doorbell
        time.sleep(0.02)


def _usable_doorbell(pid: int, status: dict[str, str]) -> Doorbell | None:
    """Without a handler, the signal would kill the process."""
    doorbell = read_doorbell(pid)
    if doorbell and not doorbell.signal:
        raise Error(
            f"process {pid} has its own handler for every real-time signal, so cannot be asked; "
            f"`devheap attach {pid} -o FILE` needs no signal"
        )
    if not doorbell or not int(status.get("SigCgt", "-1"), 16) >> doorbell.signal - 1 & 1:
        return None
    return doorbell
