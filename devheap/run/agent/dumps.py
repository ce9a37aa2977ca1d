"""Writes the live view now and then, or on a signal, from a thread that `threading` cannot see."""

import os

from devheap.capture.extension import core
from devheap.capture.snapshot_scope import hidden
from devheap.capture.unpatched import thread, time
from devheap.run.agent.session import Session
from devheap.run.settings import OVER_DISK_LIMIT, spare_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from devheap.run.agent.snapshots import Snapshotter

_SECONDS_TO_STOP = 60


class Dumper:
    def __init__(self, session: Session, snapshotter: "Snapshotter | None") -> None:
        self._session = session
        self._snapshotter = snapshotter
        self._begin_series()
        os.register_at_fork(after_in_child=self._begin_series)

    def _begin_series(self) -> None:
        self._count = 0
        self._serving = thread.allocate_lock()
        if self._session.sampler.running:
            core.set_up_alarm(self._session.settings.signal)
            self._serving.acquire()
            try:
                core.start_own_thread(self._serve)
            except RuntimeError as error:
                self._session.say(f"no dumps: {error}")
            else:
                self._session.at_end.append(self._stop)

    def _stop(self) -> None:
        core.end_alarm()
        self._serving.acquire(timeout=_SECONDS_TO_STOP)

    def _serve(self) -> None:
        every = self._session.settings.every
        due = time.monotonic() + every
        # A child that was forked from a thread ends when that does, with no call of `exit`.
        may_be_left_alone = not self._session.is_main
        try:
            with hidden():
                while True:
                    wait = max(0, due - time.monotonic()) if every else -1
                    if (cause := core.wait_for_alarm(wait, may_be_left_alone)) == "end":
                        return
                    self._dump(was_asked=cause == "signal")
                    if cause == "time":
                        due = max(due + every, time.monotonic() + every / 2)
        except Exception as error:
            self._session.say(f"no more dumps: {error}")
        finally:
            self._serving.release()

    def _dump(self, was_asked: bool) -> None:
        session, settings = self._session, self._session.settings
        _, peak = session.recorder.totals()
        # A worker's first dump is its baseline, however small.
        if self._count and not (session.is_main or was_asked or peak >= settings.child_floor):
            return
        name = self._next_name()
        path, snapshot = f"{name}.heapprofile", f"{name}.heapsnapshot"
        session.recorder.measure_rss(False)
        # The snapshot comes first, since the profile's finisher keeps all within --max-disk.
        has_snapshot = self._snapshotter and self._snapshotter.write(snapshot, from_copy=True)
        status = abs(core.dump(os.fsencode(path)))
        if has_snapshot and not status and not os.path.exists(snapshot):
            path, status = snapshot, OVER_DISK_LIMIT
        if status and session.recorder.note_complaint():
            cause = "it is above --max-disk" if status == OVER_DISK_LIMIT else os.strerror(status)
            session.say(f"cannot write {path}: {cause}; the program runs on")

    def _next_name(self) -> str:
        session, settings = self._session, self._session.settings
        folder, stem = os.path.split(settings.stem)
        if os.path.exists(folder) and not os.access(folder, os.W_OK, effective_ids=True):
            folder = spare_folder(settings.spare, os.geteuid())
            os.makedirs(folder, 0o700, exist_ok=True)
        stem = os.path.join(folder, stem if session.is_main else f"{stem}.{os.getpid()}")
        while True:
            self._count += 1
            name = f"{stem}.dump-{self._count}"
            # An earlier child, or an earlier program in this process, may have had the name.
            path = f"{name}.heapprofile"
            if not os.path.exists(path):
                return name
            if not settings.is_shared and os.stat(path).st_mtime_ns < settings.started_ns:
                return name
