"""Finds a main process names for its files that overwrite nothing of value."""

import os
from itertools import chain, count

from devheap.capture.extension import core
from devheap.run.settings import Settings, is_device

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_OUTPUTS = ("output", "snapshot", "cpu", "trace")


def choose_names(settings: Settings) -> None:
    if settings.main:
        _move_earlier_image_aside(settings)
        return
    # A script ends in `exec python`, and the Pythons that it ran before were its helpers.
    if os.getpid() == settings.command_pid and _is_finished(settings.output):
        _move_earlier_image_aside(settings)
    settings.main = f"{os.getpid()} {os.getppid()}"
    wanted = {name: getattr(settings, name) for name in _OUTPUTS}
    stem = settings.stem
    for suffix in chain([""], _numbered("-")):
        for name, path in wanted.items():
            setattr(settings, name, _with_suffix(path, suffix))
        settings.is_extra = bool(suffix)
        if _reserve(settings.output):
            break
    if settings.is_extra:
        settings.shared_stem = stem
        # A service that is killed at each start never comes to tidy up at its end.
        core.make_room(os.fsencode(stem), settings.max_disk, True)
    os.environ.update(settings.to_environment())


def _is_finished(path: str) -> bool:
    from devheap.recording.tables import MAGIC

    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) not in (MAGIC, b"")


def _numbered(mark: str) -> "Iterator[str]":
    """The pid, and then with a number for each time that it has come before."""
    return (f"{mark}{os.getpid()}" + f"-{n}" * (n > 1) for n in count(1))


def _with_suffix(path: str, suffix: str) -> str:
    if not path or is_device(path):
        return path
    stem, ending = os.path.splitext(path)
    if ending == ".gz":
        stem, ending = os.path.splitext(stem)[0], os.path.splitext(stem)[1] + ending
    return stem + suffix + ending


def _reserve(path: str) -> bool:
    """False if the name is taken. Any other failure is reported when we come to write."""
    try:
        os.close(os.open(os.path.realpath(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644))
    except FileExistsError:
        return is_device(path)
    except OSError:
        pass
    return True


def _move_earlier_image_aside(settings: Settings) -> None:
    """After an exec, the program that had this pid has left its files under our names."""
    for name in _OUTPUTS:
        path = getattr(settings, name)
        if not os.path.isfile(path) or os.stat(path).st_mtime_ns <= settings.started_ns:
            continue
        free = (_with_suffix(path, suffix) for suffix in _numbered("."))
        os.rename(os.path.realpath(path), next(each for each in free if not os.path.exists(each)))
