"""Finishes the recordings that children left, and gathers what the summary says of each."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from devheap.errors import Error
from devheap.model.notes import Note, code_of, without
from devheap.model.profile import Profile
from devheap.outputs import save
from devheap.processes import procfs
from devheap.recording.sections import peek_at_state
from devheap.recording.tables import Flag, State
from devheap.render.text.lines import heavy_lines
from devheap.run.finisher.side_files import SideFile
from devheap.run.settings import Settings

STILL_RUNNING = "still running"
_SECONDS_TO_SPEND, _FEWEST_READ = 0.6, 64
_KILLED = Note(
    "unfinished", "this process was killed; its sizes count all that was allocated, touched or not"
)


class Child(NamedTuple):
    peak: int
    path: str
    top_line: str = ""
    state: str = ""
    copied: int = 0
    is_recording: bool = False


def finish_children(files: list[SideFile], settings: Settings) -> list[Child]:
    """With thousands of files, there is time only for the killed and then the heaviest."""
    states = {file: _state_of(file) for file in files}

    def urgency(file: SideFile) -> tuple[bool, int, int]:
        state = states[file]
        return (not state or not state.flags & Flag.ENDED, state.peak if state else 0, file.size)

    children: list[Child] = []
    deadline = time.monotonic() + _SECONDS_TO_SPEND
    for file in sorted(files, key=urgency, reverse=True):
        state = states[file]
        has_time = len(children) < _FEWEST_READ or time.monotonic() < deadline
        if has_time and (state or not settings.quiet):
            with suppress(OSError, Error):
                children.append(_finish(file, state, settings))
        else:
            children.append(Child(state.peak if state else 0, file.path, is_recording=bool(state)))
    return children


def _state_of(file: SideFile) -> State | None:
    """None if the file has been finished."""
    with suppress(OSError, Error):
        return peek_at_state(file.path)
    return None


def _finish(file: SideFile, state: State | None, settings: Settings) -> Child:
    from devheap.formats.loading import read_profile

    profile = read_profile(file.path)
    profile.notes = without(profile.notes, "empty")
    words = "before an exec" if "exec" in map(code_of, profile.notes) else ""
    if state and not state.flags & Flag.ENDED:
        is_ours = file.pid == settings.main_pid
        is_killed = profile.run.ending != "running" and not (file.pid and procfs.stat(file.pid))
        words = "before an exec" if is_ours else "killed" if is_killed else STILL_RUNNING
    if words == "killed":
        profile.notes = [_KILLED, *without(profile.notes, "unfinished")]
    elif words == "before an exec":
        profile.run = replace(profile.run, ending="exited")
    if state and words != STILL_RUNNING:
        view = "live" if words == "killed" else settings.view
        save(profile, file.path, view=view, keep_all=settings.keep_all)
    return _describe(file.path, profile, words)


def _describe(path: str, profile: Profile, state: str) -> Child:
    lines = heavy_lines(profile, "peak", limit=1)
    top_line = "".join((line.caller or line.origin).place for line in lines)
    copied = profile.run.rss_parts.parts.get("copied", 0) if profile.run.rss_parts else 0
    return Child(sum(profile.views["peak"].values), path, top_line, state, copied)
