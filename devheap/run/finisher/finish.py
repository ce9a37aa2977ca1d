"""The finisher: a process of its own that turns the recording on its input into a file."""

import errno
import gc
import os
import sys
from contextlib import suppress

from devheap.errors import Error
from devheap.formats.recording import is_unfinished
from devheap.formats.saving import save
from devheap.model.notes import Note, without
from devheap.model.profile import Profile
from devheap.recording.heap import read_recording
from devheap.recording.sections import Sections
from devheap.recording.tables import Flag
from devheap.report.messages import report
from devheap.run.finisher.side_files import SideFile, keep_within_limit
from devheap.run.finisher.summary import Child, summary
from devheap.run.settings import OVER_DISK_LIMIT, Settings

_KILLED = Note(
    "unfinished", "this process was killed; its sizes count all that was allocated, touched or not"
)


def main(task: str, path: str) -> None:
    """`task` is main, cpu, child or dump. The last two only exit with an `errno`."""
    gc.disable()
    settings = Settings.from_environment()
    status, may_complain = 0, task in ("main", "cpu")
    try:
        image = sys.stdin.buffer.read()
        may_complain &= not Sections(image).state().flags & Flag.COMPLAINED
        if task == "cpu":
            from devheap.run.finisher.cpu_files import finish_cpu_files

            finish_cpu_files(image, settings)
        elif task == "main":
            _finish_main(read_recording(image), settings, may_complain)
        else:
            profile = read_recording(image)
            view = "live" if task == "dump" else settings.view
            save(profile, path, view=view, keep_all=settings.keep_all)
            if path not in [file.path for file in keep_within_limit(settings, newest=path)]:
                status = OVER_DISK_LIMIT
    except Exception as error:
        status = getattr(error.__cause__, "errno", None) or errno.EIO
        if may_complain:
            with suppress(OSError):
                report(error if isinstance(error, Error) else f"no profile written: {error!r}")
    os._exit(status)


def _finish_main(profile: Profile, settings: Settings, may_complain: bool) -> None:
    is_saved = False
    try:
        format = None if "." in os.path.basename(settings.output) else "heapprofile"
        notes = save(
            profile, settings.output, view=settings.view, format=format, keep_all=settings.keep_all
        )
        profile.notes += notes
        is_saved = True
    except Error as error:
        if may_complain:
            report(error)
    files = keep_within_limit(settings)
    children = [_finish_child(file, settings) for file in files if not file.is_dump]
    if not settings.quiet:
        text = summary(profile, settings, is_saved, list(filter(None, children)), files)
        print(text, file=sys.stderr, flush=True)


def _finish_child(file: SideFile, settings: Settings) -> Child | None:
    """A child that was killed has left its recording, and no finisher of its own."""
    with suppress(OSError, Error):
        is_recording = is_unfinished(file.path)
        if settings.quiet and not is_recording:
            return None
        from devheap.formats.loading import read_profile

        profile = read_profile(file.path)
        state = "" if not is_recording else "still running" if _is_alive(file.pid) else "killed"
        if state == "killed":
            profile.notes = [_KILLED, *without(profile.notes, "unfinished")]
            save(profile, file.path, view=settings.view, keep_all=settings.keep_all)
        return Child.of(file.path, profile, state)
    return None


def _is_alive(pid: int | None) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
