"""The part of a run that lives in a profiled process, from before its first line to its end."""

import atexit
import os
import sys

from devheap.capture.extension import core
from devheap.capture.sampler import NO_NATIVE_HOOKS, Sampler
from devheap.run.settings import OPTIONS_VARIABLE, Settings, forget_run, is_device
from devheap.system import IS_WINDOWS, after_fork_in_child, is_linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

_SYSTEM_MODULE = sys.modules[os.name]
_FINISHER = (
    "import os, sys; sys.path[:] = os.environ['DEVHEAP_RUN_PYTHON_PATH'].split(os.pathsep); "
    "from devheap.run.finisher.finish import main; main(*sys.argv[1:])"
)
_FINISHER_KEEPS = ("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONUTF8")


class Session:
    def __init__(self, settings: Settings, is_main: bool) -> None:
        self.settings = settings
        self.is_main = is_main
        self._pid = os.getpid()
        self.at_end: list[Callable[[], object]] = []
        """Called last to first as the program ends, while the sampler still runs."""
        seed = int(settings.seed) if settings.seed else None
        native = not settings.no_native
        self.sampler = Sampler(
            settings.interval,
            settings.depth,
            seed,
            native=native,
            native_frames=settings.native_frames,
        )
        self.recorder = self.sampler._begin()
        signal = _import_signal()
        core.arrange_ending(self.recorder, *_finisher(settings), settings.main_pid)
        self._keep_in_file()
        core.call_at_program_end(self.end, _SYSTEM_MODULE, signal, atexit)
        if os.execve in os.supports_fd:
            os.supports_fd.add(_SYSTEM_MODULE.execve)
        for name in {"_exit", "execv", "execve", "fork", "forkpty"} & vars(_SYSTEM_MODULE).keys():
            setattr(os, name, getattr(_SYSTEM_MODULE, name))
        if is_linux():
            core.set_doorbell(self._answer_requests)
        after_fork_in_child(self._forked)
        if native and not self.sampler._sees_native:
            self.say(NO_NATIVE_HOOKS)
        if settings.no_children:
            forget_run(os.environ)

    def say(self, message: object) -> None:
        """One line on standard error, which the program may have replaced. Children are silent."""
        from devheap.render.messages import one_line

        if self.is_main:
            core.say(f"{one_line(message)}\n".encode())

    def _answer_requests(self) -> None:
        from devheap.run.agent.requests import answer_requests

        answer_requests(self.recorder, self.settings.redact)

    def _keep_in_file(self) -> None:
        settings = self.settings
        output = "" if is_device(settings.output) else os.path.realpath(settings.output)
        try:
            self.recorder.keep_in_file(
                os.fsencode(output),
                b"" if settings.no_children else os.fsencode(settings.stem),
                not self.is_main,
                settings.child_floor,
                settings.max_disk,
                os.fsencode(settings.spare),
            )
        except OSError as error:
            self.recorder.note_complaint()
            self.say(
                f"cannot write {settings.output}: {error.strerror}; "
                "sampling goes on in memory, but will not outlive a kill"
            )

    def _forked(self) -> None:
        self.is_main, self._pid = False, os.getpid()
        self.at_end.clear()
        core.stop_deferring_gc_after_fork()
        if self.settings.no_children:
            if is_linux():
                core.set_doorbell(None)
            self.sampler.stop()

    def end(self) -> None:
        # A collection that our own work set off would free what the program left.
        core.call_deferring_gc(self._end)

    def _end(self) -> None:
        if self._pid != os.getpid():  # C code forked without telling Python, as uWSGI does.
            self._forked()
        try:
            if self.settings.snapshot and self.sampler.running:
                self.recorder.measure_rss(True)
            while self.at_end:
                try:
                    self.at_end.pop()()
                except Exception as error:
                    self.say(error)
        finally:
            self.sampler.stop()


def _import_signal() -> "ModuleType":
    """The first import takes over SIGINT, which an application that embeds Python may not want."""
    was_loaded, module = "_signal" in sys.modules, __import__("_signal")
    if not was_loaded and module.getsignal(module.SIGINT) is module.default_int_handler:
        module.signal(module.SIGINT, module.SIG_DFL)
    return module


def _finisher(settings: Settings) -> tuple[list[bytes], list[bytes]]:
    command = [settings.python, "-S", "-P", "-c", _FINISHER]
    left_out = (b"PYTHON", OPTIONS_VARIABLE.encode())
    # Decoding them all would slow each start.
    variables = _SYSTEM_MODULE.environ
    if IS_WINDOWS:
        variables = {os.fsencode(name): os.fsencode(value) for name, value in os.environ.items()}
    environment = [
        name + b"=" + value
        for name, value in variables.items()
        if not name.startswith(left_out) or name.decode("latin-1") in _FINISHER_KEEPS
    ]
    return list(map(os.fsencode, command)), environment
