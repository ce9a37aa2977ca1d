"""`--snapshot-at`: a snapshot at the peak, at a size, or at a share of the memory limit.

Nobody knows that a peak is the last, so each new one forks a copy, which replaces the one before.
"""

import os
import sys

from devheap.capture.extension import core
from devheap.capture.snapshot_scope import hidden
from devheap.capture.snapshots import SnapshotCopy, write_snapshot_here
from devheap.capture.unpatched import thread, time
from devheap.errors import Error
from devheap.run.agent.memory_limit import MemoryLimit
from devheap.run.agent.session import Session
from devheap.system import after_fork_in_child, is_linux
from devheap.units import format_size

_MIB = 2**20
_NEVER = 2**62
_STEP = 1.05
_NEAR_THE_PEAK, _NEAR_ENOUGH = 0.93, 0.9
_LOWEST_PEAK, _LOWEST_PEAK_OF_A_CHILD = 2 * _MIB, 32 * _MIB
# A copy is killed when memory reaches this share of the limit. With less room than the second
# share, it is left to finish, since a later one might not.
_FULLEST, _TIGHT = 0.97, 0.2
_LEAST_ROOM = 8 * _MIB
_POLL = 0.02
_SECONDS_TO_HOLD, _SECONDS_AT_THE_END, _SECONDS_FOR_A_COPY = 10, 60, 600
_NO_ROOM = "there was too little memory left for it; try a lower --snapshot-at"


class SnapshotTrigger:
    def __init__(self, session: Session) -> None:
        self._session, self._when = session, session.settings.snapshot_at
        self._limit = MemoryLimit()
        self._share = float(self._when[:-1]) / 100 if self._when.endswith("%") else 0
        self._first_thread = thread.get_ident()
        if self._share and not self._limit.size:
            session.say("--snapshot-at: the memory limit is unknown here; give a size")
        self._begin()
        after_fork_in_child(self._begin)

    def _begin(self) -> None:
        session, settings = self._session, self._session.settings
        self.has_written, self._complaint = False, ""
        self._pid, self._is_over = os.getpid(), not session.sampler.running
        self._lock, self._serving = thread.allocate_lock(), thread.allocate_lock()
        self._copy: SnapshotCopy | None = None
        self._killed: list[SnapshotCopy] = []
        self._taken: tuple[int, int] | None = None
        """Live and peak bytes at the last snapshot."""
        self._began, self._first_room, self._held, self._level = 0.0, 0, 0.0, 0
        # A worker's is named as a dump, so that it counts against --max-disk.
        of_child = f"{settings.stem}.{self._pid}.dump-0.heapsnapshot"
        self._path = settings.snapshot if session.is_main else of_child
        if self._is_over:
            return
        core.start_trigger(session.recorder, self._at_safe_point)
        self._set_level()
        session.at_end.append(self._finish)
        # A child that was forked from another thread ends when that does, with no call of `exit`.
        self._may_be_left_alone = thread.get_ident() != self._first_thread
        self._serving.acquire()
        try:
            core.start_own_thread(self._serve)
        except RuntimeError:
            self._serving.release()

    def _serve(self) -> None:
        try:
            with hidden():
                while not self._is_over:
                    polls = (self._share and not self._taken) or self._may_be_left_alone
                    core.wait_for_trigger(
                        _POLL if self._copy or self._killed else 0.5 if polls else -1
                    )
                    if self._may_be_left_alone and len(sys._current_frames()) == 1:
                        return
                    self._check(may_hold=False)
        finally:
            self._serving.release()

    def _at_safe_point(self) -> None:
        if self._pid == os.getpid():
            self._check(may_hold=True)

    def _check(self, may_hold: bool) -> None:
        if not self._lock.acquire(timeout=1):
            return
        try:
            if not self._is_over:
                self._advance(may_hold)
        except Exception as error:
            if may_hold and _is_from_the_program(error):
                raise
            self._complaint = f"cannot write {self._path}: {error!r}"
        finally:
            self._lock.release()

    def _advance(self, may_hold: bool) -> None:
        self._tend_copy()
        is_tight = self._copy and self._room() < self._limit.size * _TIGHT
        if self._is_due() and not is_tight:
            self._take()
        # A program that is racing to its limit waits, since it would take the copy's room.
        if may_hold and self._copy and self._room() < self._first_room / 2:
            self._held += self._wait_for_copy(_SECONDS_TO_HOLD - self._held)
        self._set_level()

    def _room(self) -> int:
        fullest = max(_FULLEST, (1 + self._share) / 2)
        return int(self._limit.size * fullest) - self._limit.used() if self._limit.size else _NEVER

    def _is_due(self) -> bool:
        live, peak = self._session.recorder.totals()
        if self._when == "peak":
            # After much of a peak was freed, the frames are still those of its line.
            is_higher = peak >= self._next_peak(True)
            is_missed = is_higher and (not self._taken or self._taken[0] < peak * _NEAR_ENOUGH)
            return live >= self._next_peak() or is_missed
        if self._taken or not self._share:
            return not self._taken and peak >= int(self._when)
        # Of a container's processes, only those that are growing or are large take one.
        used = self._limit.used()
        is_cause = peak >= self._level or live > used / 4
        return is_cause and 0 < self._limit.size * self._share <= used

    def _next_peak(self, only_higher: bool = False) -> int:
        """The last snapshot may have come after much of its peak was freed. One that has nearly
        all of that peak is then better."""
        if not self._taken:
            return _LOWEST_PEAK if self._session.is_main else _LOWEST_PEAK_OF_A_CHILD
        live, peak = self._taken
        return int(peak * _STEP if only_higher else max(live * _STEP, peak * _NEAR_THE_PEAK))

    def _set_level(self) -> None:
        live, _ = self._session.recorder.totals()
        if self._when == "peak":
            level = self._next_peak()
        elif self._taken or not self._share:
            level = _NEVER if self._taken else int(self._when)
        else:
            gap = int(self._limit.size * self._share) - self._limit.used()
            self._level = level = live + max(gap // 4, _MIB)
        room = max(self._room(), 0) if self._copy else 0
        if self._copy:
            step = max(room // 4, _MIB)
            level = min(level, live + step) if level > live else live + step
        core.set_trigger(level, self._copy.pid if self._copy else 0, live + room)

    def _take(self) -> None:
        self._taken, room = self._session.recorder.totals(), self._room()
        moment, redact = "peak" if self._when == "peak" else "level", self._session.settings.redact
        try:
            if room < _LEAST_ROOM:
                raise Error(f"cannot write {self._path}: {_NO_ROOM}")
            if not is_linux():
                write_snapshot_here(self._path, redact, moment)
                self.has_written = True
                return
            copy = SnapshotCopy(self._path, redact, moment, room)
        except Error as error:
            self._complaint = str(error)
            return
        self._kill_copy()
        self._copy, self._began, self._first_room = copy, time.monotonic(), room

    def _kill_copy(self, cause: str = "") -> None:
        if self._copy:
            core.set_trigger(0, 0, 0)
            if not self._copy.poll(kill=True):
                self._killed.append(self._copy)
            self._copy = None
            self._complaint = cause and f"cannot write {self._path}: {cause}"

    def _tend_copy(self) -> None:
        self._killed = [copy for copy in self._killed if not copy.poll()]
        if not (copy := self._copy):
            return
        core.set_trigger(0, 0, 0)  # Once it has ended, another process may get its pid.
        if copy.poll():
            self._copy, self._complaint = None, copy.failure
            self.has_written |= not copy.failure
        elif self._room() <= 0:
            self._kill_copy(_NO_ROOM)
        elif time.monotonic() - self._began > _SECONDS_FOR_A_COPY:
            self._kill_copy("it took too long")

    def _wait_for_copy(self, seconds: float) -> float:
        began = time.monotonic()
        while self._copy and time.monotonic() - began < seconds:
            core.nap(_POLL / 2)
            self._tend_copy()
        return time.monotonic() - began

    def _finish(self) -> None:
        self._is_over = True
        core.stop_trigger()
        if self._serving.acquire(timeout=_SECONDS_TO_HOLD):
            self._wait_for_copy(_SECONDS_AT_THE_END)
        self._tend_copy()
        if self._copy:
            self.has_written = True
            self._session.say(f"{self._path} is still being written, by process {self._copy.pid}")
        elif self._complaint:
            self._session.say(self._complaint + "; it has an earlier peak" * self.has_written)
        elif self._when == "peak" and self._taken:
            peak = self._session.recorder.totals()[1]
            if self._taken[1] < peak * _NEAR_ENOUGH:
                sizes = f"{format_size(self._taken[0])} of the peak of {format_size(peak)}"
                self._session.say(f"{self._path} has only {sizes}, which was too brief to catch")


def _is_from_the_program(error: Exception) -> bool:
    """One of its signal handlers may run, and raise, in the middle of our code."""
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    module = traceback.tb_frame.f_globals.get("__name__", "") if traceback else ""
    return not module.startswith(("devheap.", "posixpath", "ntpath"))
