"""Writing files so that they appear whole or not at all."""

import os
from contextlib import contextmanager, suppress

from devheap.errors import Error

TYPE_CHECKING = False  # A snapshot is written from inside the heap that it shows.
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

StrPath = str | os.PathLike[str]


@contextmanager
def whole_file(path: StrPath, mode: int = 0o666) -> "Iterator[BinaryIO]":
    """A stream whose bytes replace `path` only if the block ends well."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe, such as /dev/stdout, must be written to and not replaced.
            with open(path, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(path)
        draft = os.path.join(os.path.dirname(target), f".devheap-{os.urandom(6).hex()}.tmp")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
                yield stream
            os.replace(draft, target)
        finally:
            with suppress(OSError):
                os.unlink(draft)
    except OSError as error:
        raise Error(
            f"cannot write {os.fspath(path)}: {error.strerror}; choose another path"
        ) from error
