"""Answers `devheap dump`, on a thread that lasts as long as the request.

`processes/asking.py` makes the request, and `processes/mailboxes.py` says how the two meet.
"""

import os

from devheap.capture.extension import core
from devheap.capture.snapshot_scope import hidden
from devheap.errors import Error
from devheap.processes import mailboxes


def answer_requests(recorder: core.Recorder, always_redact: bool) -> None:
    with hidden():
        for folder in mailboxes.addressed_to_this_process():
            _answer(recorder, always_redact, folder)


def _answer(recorder: core.Recorder, always_redact: bool, folder: str) -> None:
    taken = os.path.join(folder, mailboxes.TAKEN)
    try:
        os.rename(os.path.join(folder, mailboxes.WANTED), taken)
        with open(taken, "rb") as request:
            wanted = request.read(100).decode()
    except OSError:
        return
    complaint = ""
    try:
        _write(recorder, always_redact, wanted, os.path.join(folder, mailboxes.ANSWER))
    except (Error, OSError) as error:
        complaint = str(error)
    with open(taken, "wb") as reply:
        reply.write(complaint.encode(errors="backslashreplace"))
    os.rename(taken, os.path.join(folder, mailboxes.DONE))


def _write(recorder: core.Recorder, always_redact: bool, wanted: str, path: str) -> None:
    if wanted == mailboxes.RECORDING:
        with open(path, "xb") as answer:
            answer.write(recorder.image())
    else:
        from devheap.capture.snapshots import write_snapshot_from_copy

        write_snapshot_from_copy(path, always_redact or wanted != mailboxes.SNAPSHOT)
