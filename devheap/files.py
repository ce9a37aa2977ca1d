"""Writing files so that they appear whole or not at all."""

import _signal  # type: ignore[import-not-found]
import os
import stat
from contextlib import contextmanager, suppress

from devheap.errors import Error

TYPE_CHECKING = False  # A snapshot is written from inside the heap that it shows.
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

StrPath = str | os.PathLike[str]


def is_special(path: StrPath) -> bool:
    """A device or a pipe, such as /dev/stdout, must be written to and not replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def open_file_of(user: int, path: str) -> "BinaryIO":
    """For reading in a folder that `user` can write to: it must be that user's own plain file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if status.st_uid != user or not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise PermissionError(f"{path} is not a plain file of user {user}")
    return open(descriptor, "rb")


def draft_name(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".devheap-{os.urandom(6).hex()}.tmp")


def remove_draft(draft: str) -> None:
    with suppress(OSError):
        os.unlink(draft)


def _open_nameless(folder: str, mode: int) -> int | None:
    """A file that is gone if we are killed. Only Linux has them, and not on every file system."""
    try:
        os.stat("/proc/self/fd")
        return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    except (OSError, AttributeError):
        return None


@contextmanager
def _without_sigxfsz() -> "Iterator[None]":
    """A write past the limit on file size then only fails, whatever the program does with it."""
    number = getattr(_signal, "SIGXFSZ", None)
    if number is None or number in _signal.pthread_sigmask(_signal.SIG_BLOCK, [number]):
        yield
        return
    try:
        yield
    finally:
        if number in _signal.sigpending():
            _signal.sigwait([number])
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [number])


@contextmanager
def whole_file(path: StrPath, mode: int = 0o666) -> "Iterator[BinaryIO]":
    """A stream whose bytes replace `path` only if the block ends well."""
    try:
        if is_special(path):
            with open(path, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(path)
        draft, nameless = draft_name(target), _open_nameless(os.path.dirname(target), mode)
        try:
            new = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            descriptor = os.open(draft, new, mode) if nameless is None else nameless
            with _without_sigxfsz(), open(descriptor, "wb") as stream:
                yield stream
                if nameless is not None:
                    stream.flush()
                    # Only with a `dir_fd`, which it then ignores, does Python follow the link.
                    link = f"/proc/self/fd/{nameless}"
                    with suppress(FileExistsError):  # A kill cannot then leave a draft.
                        return os.link(link, target, src_dir_fd=nameless)
                    os.link(link, draft, src_dir_fd=nameless)
            os.replace(draft, target)
        finally:
            remove_draft(draft)
    except OSError as error:
        raise Error(
            f"cannot write {os.fspath(path)}: {error.strerror}; choose another path"
        ) from error
