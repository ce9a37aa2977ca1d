"""Reads a running process's recording from outside, which neither pauses it nor needs it to run."""

import os
from contextlib import suppress
from dataclasses import replace

from devheap.errors import Error
from devheap.model.notes import Note
from devheap.model.profile import Profile
from devheap.processes import mailboxes
from devheap.processes.asking import asking
from devheap.processes.finding import Process, find_process
from devheap.recording.heap import read_recording
from devheap.recording.sections import state_in

_MOST_TRIES = 200
_HEADER_SIZE = 1024
_SECONDS_TO_ANSWER = 2


def read_process(pid: int) -> Profile:
    """Its view is `live`."""
    if (profile := read_from_outside(find_process(pid))) is None:
        raise Error(
            f"process {pid} has no file to read, as when it is below --child-floor; "
            f"`devheap dump {pid} -o FILE` asks it for its profile"
        )
    return profile


def dump_process(process: Process) -> Profile:
    """As `read_process`, but it signals the process for what its file cannot tell."""
    if (profile := read_from_outside(process)) is None:
        return _ask(process)
    if _has_stale_reading(profile):
        with suppress(Error):
            return _ask(process)
    return profile


def read_from_outside(process: Process) -> Profile | None:
    """None for a process that has no file, such as a worker that is still below the floor."""
    file = process.open_recording()
    if file is None and process.files:
        # Its tables may have grown, and moved to a new file, since we read its maps.
        file = find_process(process.pid).open_recording()
    if file is None:
        return None
    with file:
        return _as_running(read_recording(_steady_image(file.fileno()), is_running=True), process)


def _ask(process: Process) -> Profile:
    with asking(process, mailboxes.RECORDING, _SECONDS_TO_ANSWER) as answer:
        return _as_running(read_recording(answer.read(), is_running=True), process)


def _as_running(profile: Profile, process: Process) -> Profile:
    rss, peak_rss = process.size("VmRSS"), process.size("VmHWM")
    if rss is None or peak_rss is None:
        lacking = "RSS" if rss is None else "peak RSS"
        profile.notes.append(Note("no-proc", f"this system's /proc does not give the {lacking}"))
    profile.run = replace(profile.run, rss=rss, peak_rss=peak_rss)
    return profile


def _has_stale_reading(profile: Profile) -> bool:
    reading, rss = profile.run.rss_parts, profile.run.rss or 0
    if reading is None:
        return True
    live = sum(profile.views["live"].values)
    return max(abs(reading.rss - rss), abs(reading.profiled - live)) > rss / 50


def _steady_image(descriptor: int) -> bytes:
    """An entry is whole before the header counts it. Only nodes and the history change later."""
    size = os.fstat(descriptor).st_size
    for _ in range(_MOST_TRIES):
        start = _steady_start(descriptor)
        image = start + os.pread(descriptor, size, len(start))
        edits = state_in(start).history_edits
        if edits % 2 == 0 and edits == state_in(_steady_start(descriptor)).history_edits:
            break
    return image


def _steady_start(descriptor: int) -> bytes:
    """The same twice running, so it was not being written."""
    for _ in range(_MOST_TRIES):
        start, again = (os.pread(descriptor, _HEADER_SIZE, 0) for _ in range(2))
        if start == again:
            break
    return start
