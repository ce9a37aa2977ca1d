"""`--snapshot`: the first process's heap at its end, and each process's beside its dumps."""

from devheap.capture.sampler import Sampler
from devheap.capture.snapshots import is_timeline, write_heap_snapshot, write_snapshot_from_copy
from devheap.errors import Error
from devheap.run.agent.session import Session
from devheap.system import after_fork_in_child


class Snapshotter:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_failed = False
        if not session.is_main:
            return
        settings = session.settings
        if is_timeline(settings.snapshot) and settings.interval != 1:
            # A sampler of its own, so that children and the profile keep their interval.
            recording = Sampler(1, settings.depth, native=not settings.no_native)
            recording._begin()
            after_fork_in_child(recording.stop)
            session.at_end.append(recording.stop)
        session.at_end.append(lambda: self.write(settings.snapshot))

    def write(self, path: str, from_copy: bool = False) -> bool:
        write = write_snapshot_from_copy if from_copy else write_heap_snapshot
        try:
            write(path, redact=self._session.settings.redact)
        except Error as error:
            if not self._has_failed:
                self._session.say(error)
            self._has_failed = True
            return False
        return True
