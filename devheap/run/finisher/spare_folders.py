"""Brings home the files of workers that became a user who cannot write to the output's folder."""

import glob
import os
from contextlib import suppress

from devheap.errors import Error
from devheap.files import open_file_of, whole_file
from devheap.run.finisher.side_files import list_side_files
from devheap.run.settings import Settings


def collect_from_spare_folders(settings: Settings) -> None:
    home = os.path.dirname(settings.stem)
    for folder in glob.glob(f"{glob.escape(settings.spare)}-*") if settings.spare else ():
        user = folder.rpartition("-")[2]
        if folder == home or not user.isdecimal():
            continue
        for file in list_side_files(settings, folder):
            name = os.path.basename(file.path)
            with suppress(OSError, Error):
                _copy(file.path, int(user), os.path.join(home, name))
                os.unlink(file.path)
        with suppress(OSError):
            os.rmdir(folder)


def _copy(source: str, user: int, target: str) -> None:
    """It keeps its mode, so that a snapshot or a recording stays private."""
    import shutil

    with open_file_of(user, source) as stream:
        mode = os.fstat(stream.fileno()).st_mode & 0o666
        with whole_file(target, mode) as copy:
            shutil.copyfileobj(stream, copy)
