"""Answers `devheap dump`, on a thread that lasts as long as the request.

`processes/asking.py` makes the request, and `processes/mailboxes.py` says how the two meet.
"""

import os

from devheap.capture.snapshot_scope import hidden
from devheap.errors import Error
from devheap.processes import mailboxes
from devheap.run.agent.session import Session


def answer_requests(session: Session) -> None:
    with hidden():
        for folder in mailboxes.addressed_to_this_process():
            _answer(session, folder)


def _answer(session: Session, folder: str) -> None:
    taken = os.path.join(folder, mailboxes.TAKEN)
    try:
        os.rename(os.path.join(folder, mailboxes.WANTED), taken)
        with open(taken, "rb") as request:
            wanted = request.read(100).decode()
    except OSError:
        return
    complaint = ""
    try:
        _write(session, wanted, os.path.join(folder, mailboxes.ANSWER))
    except (Error, OSError) as error:
        complaint = str(error)
    with open(taken, "wb") as reply:
        reply.write(complaint.encode(errors="backslashreplace"))
    os.rename(taken, os.path.join(folder, mailboxes.DONE))


def _write(session: Session, wanted: str, path: str) -> None:
    if wanted == mailboxes.RECORDING:
        with open(path, "xb") as answer:
            answer.write(session.recorder.image())
    else:
        from devheap.capture.snapshots import write_snapshot_from_copy

        write_snapshot_from_copy(path, session.settings.redact or wanted != mailboxes.SNAPSHOT)
