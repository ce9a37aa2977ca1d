"""The options that every command and function which reads profiles shares."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypedDict

from devheap.files import StrPath

Given = StrPath | int
"""A file, a folder, `-` for standard input, or a pid."""

Status = Callable[[str, int, int | None], None]
"""Called with what is being done, how much of it is done, and the total if that is known."""


class ReadOptions(TypedDict, total=False):
    """Each is the command-line option of that name; `format` is `--from`."""

    view: str | None
    format: str | None
    unit: str | None
    native_frames: bool
    focus: str | Iterable[str]
    ignore: str | Iterable[str]
    label: str | Iterable[str] | Mapping[str, str]
    own: StrPath | Iterable[StrPath]
    map_path: str | Iterable[str] | Mapping[str, str]
    status: Status | None
