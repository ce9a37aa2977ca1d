"""One entry of a call stack."""

import zlib
from enum import StrEnum
from typing import NamedTuple


def is_windows_path(path: str) -> bool:
    """Whether it is absolute, with backslashes. A profile's paths always have slashes."""
    return path[1:3] == ":\\" or path.startswith("\\\\")


class CodeType(StrEnum):
    PYTHON = "python"
    INLINED = "inlined"
    NATIVE = "native"
    SYNTHETIC = "synthetic"


class Mapping(NamedTuple):
    """Where a part of an executable file lay in the profiled process."""

    path: str
    start: int = 0
    limit: int = 0
    offset: int = 0
    """Of `start`, in the file."""
    build_id: str = ""


class CallFrame(NamedTuple):
    """A function and a place in it. `url` is a path or a URL, and empty when unknown."""

    function_name: str
    url: str = ""
    line: int | None = None
    column: int | None = None
    module: str = ""
    code_type: CodeType = CodeType.PYTHON
    address: int = 0
    """Of machine code, in the process. An inlined frame shares its caller's."""
    mapping: Mapping | None = None
    symbol: str = ""
    """The linker's name for the function."""
    start_line: int = 0
    """Where the function begins."""

    def without_address(self) -> "CallFrame":
        """The frame as a call tree shows it, where one line is one node."""
        return CallFrame(*self[:6]) if any(self[6:]) else self

    @property
    def script_id(self) -> int:
        return script_id(self.url)


def script_id(url: str) -> int:
    """The same for one file in every process and run; 0 only for no file."""
    return zlib.crc32(url.encode(errors="surrogatepass")) % (2**31 - 1) + 1 if url else 0


def valid_text(text: str) -> str:
    """`text` as we spell it everywhere: a byte that was not UTF-8 is an escape like `\\xe9`."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()


def synthetic(name: str) -> CallFrame:
    return CallFrame(name, code_type=CodeType.SYNTHETIC)


ROOT = synthetic("(root)")
TRUNCATED = synthetic("(truncated)")
OTHER = synthetic("(other)")
NO_PYTHON_FRAME = synthetic("(no Python frame)")
