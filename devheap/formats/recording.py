"""The tables that `devheap run` keeps in its output file, until it finishes or is killed."""

from typing import TYPE_CHECKING

from devheap.model.profile import Profile
from devheap.model.recording import MAGIC, read_recording

if TYPE_CHECKING:
    from devheap.formats.source import Source


def detect(source: "Source") -> bool:
    return source.head.startswith(MAGIC)


def read(source: "Source") -> Profile:
    return read_recording(source.data)
