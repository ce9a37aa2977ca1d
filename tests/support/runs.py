"""Programs under `devheap run`, in a folder of their own. Tests get one as the `run` fixture."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from tests.support.commands import devheap, write_program


class Runner:
    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "out.heapprofile"

    def _arguments(self, source, options, arguments):
        program = write_program(self.folder, source)
        defaults = ["-o", self.output.name, "--seed=1"]
        return ["run", *defaults, *map(str, options), program.name, *arguments]

    def __call__(self, source, *options, arguments=(), **keywords):
        return devheap(*self._arguments(source, options, arguments), cwd=self.folder, **keywords)

    def started(self, source, *options, arguments=()):
        command = [sys.executable, "-m", "devheap", *self._arguments(source, options, arguments)]
        return in_own_group(command, cwd=self.folder)

    def children(self):
        return sorted(path for path in self.folder.glob("out.[0-9]*") if "dump" not in path.name)

    def files(self):
        return sorted(path.name for path in self.folder.iterdir() if path.name != "__pycache__")


@contextmanager
def in_own_group(command, **options):
    """A process with pipes, in a group of its own that is killed afterwards."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes | options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result
