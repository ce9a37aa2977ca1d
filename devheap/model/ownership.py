"""Whose code a frame is: the user's own, or which package's."""

import posixpath
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import compress, count
from operator import attrgetter

from devheap.model.frames import CallFrame, CodeType
from devheap.model.run import RunInfo

_INSTALLED = re.compile(r".*[/\\](?:site-packages|dist-packages|node_modules)[/\\]")
# For files that do not say where the profiled program's libraries were.
_STANDARD = re.compile(r".*[/\\]lib(?:64)?/python3[.\dt]*/(?:lib-dynload/)?")
_SYSTEM = re.compile(
    r"node:|/(usr/)?(lib|lib64|include)/|/usr/local/go/|/rustc/|.*/(\.cargo/registry|pkg/mod)/"
)
# Go's standard library, wherever Go was installed, or as `-trimpath` leaves it.
_GO_STANDARD = re.compile(
    r"(.*/(go[-\d.]*|golang|goroot|libexec|x64|arm64)/src/)?"
    r"(archive|bufio|bytes|compress|container|context|crypto|database|encoding|errors|fmt|hash|html"
    r"|image|internal|io|log|maps|math|mime|net|os|path|reflect|regexp|runtime|slices|sort|strconv"
    r"|strings|sync|syscall|testing|text|time|unicode|vendor)/.*\.(go|s)$"
)
# Other names in angle brackets are frozen modules and generated code.
_TYPED_BY_HAND = ("<stdin>", "<python-input-", "<ipython-input-")


def is_library(url: str, library_paths: Iterable[str] = ()) -> bool:
    """Whether a file belongs to the standard library, the system or an installed package."""
    if url.startswith("<frozen ") or _INSTALLED.match(url) or _SYSTEM.match(url):
        return True
    if url.endswith((".go", ".s")):
        return bool(_GO_STANDARD.match(url))
    folders = _as_folders(library_paths)
    return url.startswith(folders) if folders else bool(_STANDARD.match(url))


@cache
def is_own_file(url: str) -> bool:
    """Where the path alone must tell."""
    return url.startswith(_TYPED_BY_HAND) if url[:1] in "<" else not is_library(url)


def is_under(file: str, path: str) -> bool:
    return file == path or file.startswith(posixpath.join(path, ""))


def _as_folders(paths: Iterable[str]) -> tuple[str, ...]:
    """Longest first, since site-packages may lie inside the standard library."""
    return tuple(sorted((posixpath.join(path, "") for path in paths), key=len, reverse=True))


class Ownership:
    """Get one from `ownership_of`."""

    def __init__(self, library_paths: Iterable[str], own_paths: Iterable[str]) -> None:
        self._libraries, self._own_paths = _as_folders(library_paths), own_paths
        self._is_own_file = cache(self._judge_file)

    def own_frames(self, frames: list[CallFrame]) -> list[bool]:
        """`is_own` of each, quickly: most files are not own, which settles it."""
        flags = list(map(self._is_own_file, map(attrgetter("url"), frames)))
        for at in compress(count(), flags):
            flags[at] = self.is_own(frames[at])
        return flags

    def is_own(self, frame: CallFrame) -> bool:
        if frame.code_type == CodeType.SYNTHETIC or not self._is_own_file(frame.url):
            return False
        # Machine code names the sources on the machine that built it, so ask where it was loaded.
        binary = frame.mapping and frame.mapping.path
        return not binary or (frame.line is not None and self._is_own_file(binary))

    def _judge_file(self, url: str) -> bool:
        if url[:1] in "<":
            return url.startswith(_TYPED_BY_HAND)
        is_claimed = any(is_under(url, path) for path in self._own_paths)
        return is_claimed or not is_library(url, self._libraries)

    def inside_library(self, url: str) -> str | None:
        """The path below site-packages or the standard library, if the file lies there."""
        if found := _INSTALLED.match(url):
            return url[found.end() :]
        if folder := next(filter(url.startswith, self._libraries), None):
            return url[len(folder) :].removeprefix("lib-dynload/")
        return url[found.end() :] if (found := _STANDARD.match(url)) else None

    def package(self, frame: CallFrame) -> str | None:
        """The top-level package or module; None for frozen, generated and system code."""
        binary = frame.mapping.path if frame.mapping else ""
        if inside := self.inside_library(binary) or self.inside_library(frame.url):
            return re.split(r"[/\\.]", inside)[0]
        if not self.is_own(frame):
            return None
        return (frame.module or posixpath.basename(frame.url)).partition(".")[0] or None


_shared_ownership = lru_cache(maxsize=16)(Ownership)


def ownership_of(run: RunInfo) -> Ownership:
    """Workers of one service share an instance, so each file is judged once."""
    return _shared_ownership(tuple(run.library_paths), tuple(run.own_paths))


def without_library_folder(url: str) -> str:
    """The path below site-packages or the standard library, where the path alone tells."""
    found = _INSTALLED.match(url) or _STANDARD.match(url)
    return url[found.end() :] if found else url
