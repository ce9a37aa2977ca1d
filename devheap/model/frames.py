"""One entry of a call stack."""

import zlib
from enum import StrEnum
from typing import NamedTuple


class CodeType(StrEnum):
    PYTHON = "python"
    INLINED = "inlined"
    NATIVE = "native"
    SYNTHETIC = "synthetic"


class CallFrame(NamedTuple):
    """A function and a place in it. `url` is a path or a URL, and empty when unknown."""

    function_name: str
    url: str = ""
    line: int | None = None
    column: int | None = None
    module: str = ""
    code_type: CodeType = CodeType.PYTHON

    @property
    def script_id(self) -> int:
        return script_id(self.url)


def script_id(url: str) -> int:
    """The same for one file in every process and run; 0 only for no file."""
    return zlib.crc32(url.encode(errors="surrogatepass")) % (2**31 - 1) + 1 if url else 0


def synthetic(name: str) -> CallFrame:
    return CallFrame(name, code_type=CodeType.SYNTHETIC)


ROOT = synthetic("(root)")
TRUNCATED = synthetic("(truncated)")
OTHER = synthetic("(other)")
NO_PYTHON_FRAME = synthetic("(no Python frame)")
