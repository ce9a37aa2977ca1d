"""`devheap attach`: starts the live server inside a process that was started without us."""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import devheap
from devheap.cli.arguments import Parser
from devheap.errors import Error
from devheap.report.messages import report
from devheap.server.address import Address
from devheap.units import parse_seconds

_INSTEAD = "restart the program as `devheap run --inspect app.py`"

# The target runs this at a time of its own choosing. If we have given up by then, it only tidies.
_SCRIPT = """\
def attach(folder, paths, host, port):
    import json, os, shutil, sys
    if not os.path.exists(folder + "/wanted"):
        return shutil.rmtree(folder, ignore_errors=True)
    lent = [path for path in paths if path not in sys.path]
    sys.path += lent
    try:
        from devheap.server.address import Address
        from devheap.server.listening import Server, running_servers
        answer = {{"lines": (running_servers or [Server(Address(host, port))])[0].announcement()}}
    except Exception as error:
        answer = {{"error": str(error)}}
    finally:
        sys.path[:] = [path for path in sys.path if path not in lent]
    try:
        with open(folder + "/draft", "w", encoding="ascii") as file:
            json.dump(answer, file)
        os.rename(folder + "/draft", folder + "/answer")
    except OSError:
        pass
attach(*{arguments!a})
"""


def main(arguments: list[str]) -> int:
    parser = Parser("attach")
    parser.add_argument("pid", metavar="PID", type=int)
    parser.add_argument(
        "--inspect", metavar="HOST:PORT", default=str(Address()), help="default: %(default)s"
    )
    parser.add_argument("--timeout", metavar="TIME", default="30s", help="default: %(default)s")
    options = parser.parse_args(arguments)
    address, timeout = Address.parse(options.inspect), parse_seconds(options.timeout, "--timeout")
    for line in _attach(options.pid, address, timeout):
        report(line)
    return 0


def _attach(pid: int, address: Address, timeout: float) -> list[str]:
    if not hasattr(sys, "remote_exec"):
        raise Error(
            f"attach needs Python 3.14 or later, and this is {sys.version.split()[0]}; {_INSTEAD}"
        )
    folder, is_pending = Path(tempfile.mkdtemp(prefix="devheap-attach-")), False
    try:
        script = _write_script(folder, address)
        _send(pid, script)
        is_pending, deadline = True, time.monotonic() + timeout
        while not (folder / "answer").exists():
            if time.monotonic() > deadline:
                raise Error(
                    f"process {pid} did not answer in {timeout:g} s; its main thread must run "
                    "Python code for that, so wake it, raise --timeout, or, if it is in a "
                    "container, attach from inside that"
                )
            time.sleep(0.05)
        is_pending, answer = False, json.loads((folder / "answer").read_bytes())
    finally:
        (folder / "wanted").unlink(missing_ok=True)
        if not is_pending:
            shutil.rmtree(folder, ignore_errors=True)
    if "error" in answer:
        raise Error(f"process {pid} could not start the server: {answer['error']}")
    return list(answer["lines"])


def _write_script(folder: Path, address: Address) -> Path:
    # The target's own packages come first. Ours serve where it has none.
    home = os.path.dirname(devheap.__path__[0])
    paths = [home, *(path for path in sys.path if path.endswith("-packages"))]
    (folder / "wanted").touch()
    script = folder / "attach.py"
    script.write_text(_SCRIPT.format(arguments=(str(folder), paths, *address)))
    return script


def _send(pid: int, script: Path) -> None:
    try:
        owner = os.stat(f"/proc/{pid}").st_uid
        for path in (script, script.parent) if owner != os.geteuid() else ():
            os.chown(path, owner, -1)
        getattr(sys, "remote_exec")(pid, str(script))  # noqa: B009
    except (FileNotFoundError, ProcessLookupError):
        raise Error(f"there is no process {pid}; check the pid") from None
    except (OSError, RuntimeError) as error:
        if _is_denied(error):
            raise Error(
                f"no permission to attach to process {pid}; run this as root, or with "
                "CAP_SYS_PTRACE (in Docker, --cap-add=SYS_PTRACE)"
            ) from None
        version = "{}.{}".format(*sys.version_info)
        raise Error(
            f"cannot attach to process {pid}: {error}. It must be Python {version}, as this is, "
            f"with remote debugging left on; otherwise {_INSTEAD}"
        ) from None


def _is_denied(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, PermissionError):
        error = error.__cause__ or error.__context__
    return error is not None
