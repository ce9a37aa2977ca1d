"""The tables that `devheap run` keeps in its output file, until it finishes or is killed."""

import os
import shlex
from typing import TYPE_CHECKING

from devheap._native import core
from devheap.model.profile import Profile
from devheap.recording.ending import outline_of
from devheap.recording.tables import MAGIC

if TYPE_CHECKING:
    from devheap.formats.source import Source


def is_unfinished(path: str) -> bool:
    """Whether `path` is a file that still holds a recording."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def _is_running(source: "Source") -> bool:
    """A process holds a lock on its recording for as long as it lives."""
    return bool(source.plain_path and core.is_in_use(os.fsencode(source.plain_path)))


def how_to_finish(path: str) -> str:
    return f"finish it with `devheap convert {shlex.quote(path)} -o {shlex.quote(path)}`"


def detect(source: "Source") -> bool:
    return source.head.startswith(MAGIC)


def read(source: "Source") -> Profile:
    from devheap.recording.heap import read_recording  # Detection imports this module.

    return read_recording(source.data, _is_running(source))


def peek(source: "Source") -> Profile | None:
    if not detect(source):
        return None
    from devheap.recording.sections import state_in

    return outline_of(state_in(source.head), _is_running(source))
