"""Windows has no exec, so there the launcher starts the program and waits for it."""

import signal
import subprocess

from devheap.capture.extension import core


def run_and_wait(path: str, arguments: list[str], environment: dict[str, str]) -> int:
    # The console sends these to the program too, which decides what they mean.
    for name in ("SIGINT", "SIGBREAK"):
        signal.signal(getattr(signal, name), lambda *_: None)
    with subprocess.Popen([path, *arguments[1:]], env=environment, close_fds=False) as program:
        core.end_with_this_process(program.pid)
    return program.returncode - (program.returncode >> 31 << 32)  # As a signed number.
