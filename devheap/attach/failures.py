"""Why a process cannot be attached to, each with the way out."""

import sys

from devheap.errors import Error


def no_process(pid: int) -> Error:
    return Error(f"there is no process {pid}; check the pid")


def no_permission(pid: int) -> Error:
    return Error(
        f"no permission to attach to process {pid}; run this as root, or with CAP_SYS_PTRACE "
        "(in Docker, --cap-add=SYS_PTRACE), and detach any debugger"
    )


def other_python(pid: int, version: str | None, cause: object = "") -> Error:
    ours = "{}.{}".format(*sys.version_info)
    if version:
        return Error(
            f"process {pid} is Python {version}, and this is {ours}; install devheap for "
            f"{version}, and attach with that"
        )
    detail, condition = (f": {cause}", ", with remote debugging left on") if cause else ("", "")
    return Error(
        f"cannot attach to process {pid}{detail}. It must be Python {ours}, as this is{condition}; "
        "otherwise restart the program under `devheap run`"
    )
