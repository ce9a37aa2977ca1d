"""`--snapshot`: the first process's heap at its end, and each process's beside its dumps."""

from devheap.capture.sampler import Sampler
from devheap.capture.snapshots import is_timeline, write_snapshot_from_copy, write_snapshot_here
from devheap.errors import Error
from devheap.run.agent.session import Session
from devheap.system import after_fork_in_child


class Snapshotter:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_failed = False
        self._trigger = None
        settings = session.settings
        if session.is_main and is_timeline(settings.snapshot) and settings.interval > 1:
            # A sampler of its own, so that children and the profile keep their interval.
            recording = Sampler(1, settings.depth, native=not settings.no_native)
            recording._begin()
            after_fork_in_child(recording.stop)
            session.at_end.append(recording.stop)
        if session.is_main:
            session.at_end.append(self._write_at_end)
        if settings.snapshot_at:
            from devheap.run.agent.snapshot_trigger import SnapshotTrigger

            self._trigger = SnapshotTrigger(session)

    def _write_at_end(self) -> None:
        if not (self._trigger and self._trigger.has_written):
            self.write(self._session.settings.snapshot)

    def write(self, path: str, from_copy: bool = False) -> bool:
        redact = self._session.settings.redact
        try:
            if from_copy:
                write_snapshot_from_copy(path, redact)
            else:
                write_snapshot_here(path, redact, "end")
        except Error as error:
            if not self._has_failed:
                self._session.say(error)
            self._has_failed = True
            return False
        return True
