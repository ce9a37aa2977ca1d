"""The finisher: a process of its own that turns the recording on its input into a file."""

import errno
import gc
import io
import os
import sys
import threading
from contextlib import suppress

from devheap.errors import Error
from devheap.model.profile import Profile
from devheap.model.source_lines import with_source_lines
from devheap.outputs import save
from devheap.recording.heap import read_recording
from devheap.recording.sections import Sections
from devheap.recording.tables import Flag
from devheap.render.escaping import for_encoding
from devheap.render.messages import report
from devheap.run.finisher.children import finish_children
from devheap.run.finisher.side_files import keep_within_limit, list_side_files
from devheap.run.finisher.spare_folders import collect_from_spare_folders
from devheap.run.finisher.summary import summary
from devheap.run.settings import OVER_DISK_LIMIT, Settings, is_device, spare_folder

_SECONDS_TO_SPEAK = 0.5
_LIFE_OF_A_HELPER_NS = 30 * 10**9


def main(task: str, path: str) -> None:
    """`task` is main, cpu, child or dump. The last two only exit with an `errno`."""
    gc.disable()
    sys.stderr = said = io.StringIO()
    settings = Settings.from_environment()
    with suppress(OSError):
        os.chdir(settings.folder)  # The commands that we print are typed there.
    status, may_complain = 0, task in ("main", "cpu")
    try:
        image = sys.stdin.buffer.read()
        may_complain &= not Sections(image).state().flags & Flag.COMPLAINED
        if task == "cpu":
            from devheap.run.finisher.cpu_files import finish_cpu_files

            finish_cpu_files(image, settings)
        elif task == "main":
            _finish_main(with_source_lines(read_recording(image)), path, settings, may_complain)
        else:
            profile = with_source_lines(read_recording(image))
            view = "live" if task == "dump" else settings.view
            save(profile, path, view=view, keep_all=settings.keep_all)
            keep_within_limit(settings, os.path.dirname(path))
            if not os.path.exists(path):
                status = OVER_DISK_LIMIT
    except Exception as error:
        status = getattr(error.__cause__, "errno", None) or errno.EIO
        if may_complain:
            with suppress(OSError):
                report(error if isinstance(error, Error) else f"no profile written: {error!r}")
    _say_and_exit(said.getvalue(), status)


def _say_and_exit(text: str, status: int) -> None:
    """The program waits for us, so a full pipe or a stopped terminal must not hold us for long."""
    limit = threading.Timer(_SECONDS_TO_SPEAK, os._exit, [status])
    limit.start()
    with suppress(OSError):
        if (stream := sys.__stderr__) is not None:
            print(for_encoding(text, stream.encoding), end="", file=stream, flush=True)
    os._exit(status)


def _finish_main(profile: Profile, path: str, settings: Settings, may_complain: bool) -> None:
    if settings.is_extra and _is_negligible(profile, settings):
        return os.unlink(path)
    is_saved = False
    collect_from_spare_folders(settings)
    keep_within_limit(settings)  # Before saving, while our own file is in use and so is spared.
    if settings.spare and os.path.dirname(path) == spare_folder(settings.spare, os.geteuid()):
        report(
            f"the program became a user who cannot write {settings.output}, so it goes to {path}"
        )
        settings.output = path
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
    files = list_side_files(settings)
    children = finish_children([file for file in files if not file.is_dump], settings)
    if not settings.quiet:
        text = summary(profile, settings, is_saved, children, files)
        print(text, file=sys.stderr, flush=True)


def _is_negligible(profile: Profile, settings: Settings) -> bool:
    """Such as a health check, which shares the options of the service."""
    sizes = profile.views["peak"].values
    if (profile.duration_ns or 0) < _LIFE_OF_A_HELPER_NS:  # Its imports alone may pass the floor.
        importing = {n for n, frame in enumerate(profile.frames) if "importlib._" in frame.url}
        pairs = zip(profile.stacks, sizes, strict=True)
        sizes = [size for stack, size in pairs if importing.isdisjoint(stack)]
    is_small = sum(sizes) < settings.child_floor
    return is_small and not is_device(settings.output) and not list_side_files(settings)
