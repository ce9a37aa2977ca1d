"""The few things that Python code must do differently on each system."""

import os

from devheap.errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

IS_WINDOWS = os.name == "nt"


def is_linux() -> bool:
    """Whether the extension has its parts for Linux."""
    from devheap._native.core import SYSTEM

    return SYSTEM == "linux"


def require_linux(what: str, way_out: str = "") -> None:
    if not is_linux():
        raise Error(f"{what} works only on Linux, on x86-64 or ARM64{way_out and '; '}{way_out}")


def after_fork_in_child(function: "Callable[[], object]") -> None:
    if not IS_WINDOWS:
        os.register_at_fork(after_in_child=function)


def with_slashes(path: str) -> str:
    """A path of this machine as profiles have it: with `/`, which Windows takes too."""
    return path.replace(os.sep, "/")
