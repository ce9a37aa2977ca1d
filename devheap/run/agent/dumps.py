"""Writes the live view now and then, or on a signal, from a thread that `threading` cannot see."""

import os
from _thread import allocate_lock
from time import monotonic

from devheap.capture.extension import core
from devheap.capture.threads import start_unseen_thread
from devheap.run.agent.session import Session
from devheap.run.settings import OVER_DISK_LIMIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from devheap.run.agent.snapshots import Snapshotter


class Dumper:
    def __init__(self, session: Session, snapshotter: "Snapshotter | None") -> None:
        self._session = session
        self._snapshotter = snapshotter
        self._start()
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        if not self._session.sampler.running:
            return
        self._count = 0
        self._ending = False
        self._busy = allocate_lock()
        self._busy.acquire()
        core.set_up_alarm(self._session.settings.signal)
        start_unseen_thread(self._serve)
        self._session.at_end.append(self._end)

    def _end(self) -> None:
        self._ending = True
        core.ring_alarm()
        self._busy.acquire(timeout=60)

    def _serve(self) -> None:
        every = self._session.settings.every
        due = monotonic() + every
        try:
            while True:
                was_asked = core.wait_for_alarm(max(0, due - monotonic()) if every else -1)
                if self._ending:
                    return
                self._dump(was_asked)
                if not was_asked:
                    due = max(due + every, monotonic() + every / 2)
        except Exception as error:
            self._session.say(f"no more dumps: {error}")
        finally:
            self._busy.release()

    def _dump(self, was_asked: bool) -> None:
        session, settings = self._session, self._session.settings
        _, peak = session.recorder.totals()
        if not (session.is_main or was_asked or peak >= settings.child_floor):
            return
        stem = settings.stem if session.is_main else f"{settings.stem}.{os.getpid()}"
        self._count += 1
        while not session.is_main and os.path.exists(f"{stem}.dump-{self._count}.heapprofile"):
            self._count += 1  # An earlier child had this pid.
        name = f"{stem}.dump-{self._count}"
        path, snapshot = f"{name}.heapprofile", f"{name}.heapsnapshot"
        # The snapshot comes first, since the profile's finisher keeps all within --max-disk.
        has_snapshot = self._snapshotter and self._snapshotter.write(snapshot)
        status = core.dump(os.fsencode(path))
        if has_snapshot and not status and not os.path.exists(snapshot):
            path, status = snapshot, OVER_DISK_LIMIT
        if status and session.recorder.note_complaint():
            cause = "it is above --max-disk" if status == OVER_DISK_LIMIT else os.strerror(status)
            session.say(f"cannot write {path}: {cause}; the program runs on")
