"""The C extension, set up on first import; where it is missing, an error that says why."""

import os

import devheap
from devheap.errors import Error

try:
    from devheap._native import core
except ImportError as error:
    if not getattr(__import__("_thread"), "_is_main_interpreter", lambda: True)():
        raise Error("cannot sample from a subinterpreter; start in the main one") from error
    raise Error(
        "cannot sample, because devheap's C extension was not built for this Python; "
        "install a C compiler and Python's headers, then reinstall devheap"
    ) from error

__all__ = ["core", "require_known_layouts", "unobserved"]

core.set_own_folder(os.path.join(os.path.dirname(devheap.__file__), ""))


def require_known_layouts(feature: str, are_known: bool = True) -> None:
    if not (are_known and core.can_read_objects()):
        raise Error(
            f"cannot take {feature}, because this build of Python does not lay out its objects "
            "as we expect; build devheap from source for it"
        )


class unobserved:
    """Within it, no sampler or observer counts what this thread allocates."""

    def __enter__(self) -> None:
        core.pause()

    def __exit__(self, *exception: object) -> None:
        core.unpause()
