"""Whether a recording's process ended, was killed or is running, and for how long it ran."""

import time

from devheap.model.profile import Profile
from devheap.model.run import Ending, RunInfo, RunKind
from devheap.recording.tables import Flag, State


def outline_of(state: State, is_running: bool) -> Profile:
    """A profile with the run and its times, but no stacks."""
    ending, duration = _ending(state.flags, is_running), max(state.duration, state.saved_time)
    if is_running and ending == "running":  # An idle process writes nothing.
        duration = max(duration, time.time_ns() - state.start_date)
    run = RunInfo(
        RunKind.PROCESS,
        pid=state.pid,
        parent=state.parent or None,
        rss=state.rss or None,
        peak_rss=state.peak_rss or None,
        ending=ending,
    )
    start = state.start_date or None
    return Profile("bytes", [], [], {}, run=run, start_ns=start, duration_ns=duration or None)


def _ending(flags: int, is_running: bool) -> Ending | None:
    if flags & Flag.ENDED:
        return "exited"
    if flags & Flag.ABANDONED and not flags & Flag.SEALED:
        return None
    return "running" if is_running or flags & Flag.SEALED else "killed"
