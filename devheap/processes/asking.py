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
from devheap.processes import mailboxes
from devheap.processes.finding import Process, read_status


@contextmanager
def asking(process: Process, wanted: str, seconds_to_begin: float) -> Iterator[BinaryIO]:
    """Waits for the answer, however long it takes once the process has begun on it."""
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
    while not os.path.lexists(os.path.join(folder, mailboxes.DONE)):
        status = read_status(process.pid)
        if status["State"].startswith("Z") and status["Threads"] == "1":
            raise Error(f"process {process.pid} ended before it had answered")
        if os.path.lexists(os.path.join(folder, mailboxes.WANTED)):
            if time.monotonic() > deadline:
                raise Error(
                    f"process {process.pid} does not answer: it is stopped, blocks every signal, "
                    "or has been in one call that holds the GIL"
                )
            _ring(process, status)
        time.sleep(0.02)


def _ring(process: Process, status: dict[str, str]) -> None:
    """Without its handler the signal would kill the process, and each that waits is queued."""
    bit = 1 << process.doorbell - 1
    if not int(status["SigCgt"], 16) & bit:
        raise Error(
            f"process {process.pid} has reset its signals, or is ending, so cannot be asked"
        )
    if not int(status["ShdPnd"], 16) & bit:
        os.kill(process.pid, process.doorbell)
