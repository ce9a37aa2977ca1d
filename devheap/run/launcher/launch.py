"""Finds the program, then becomes a plain `python`, or the command that was given.

So the program has its own `__main__`, tracebacks, signals and exit status, and our pid.
"""

import errno
import os
import sys

from devheap.errors import Error
from devheap.run.launcher.commands import find_command, name_of_command
from devheap.run.launcher.outputs import set_recording_aside
from devheap.run.launcher.preparing import prepare
from devheap.run.settings import BOOT_FOLDER, Settings, forget_run
from devheap.system import IS_WINDOWS


def launch(settings: Settings, program: list[str]) -> int:
    program = [_installed_command(program[0]) or program[0], *program[1:]]
    if command := find_command(program):
        _become_command(settings, command, program)
    prepare(settings, _program_name(program))
    set_recording_aside(settings)
    if IS_WINDOWS:  # The program's pid is not known yet.
        _leave_name_to_first_python(settings)
    else:
        settings.main = f"{os.getpid()} {os.getppid()}"
    _exec(sys.executable, [sys.executable, *_interpreter_flags(), *program], settings)
    return 1


def _become_command(settings: Settings, path: str, command: list[str]) -> None:
    import _signal  # type: ignore[import-not-found]

    prepare(settings, name_of_command(command))
    set_recording_aside(settings)
    _leave_name_to_first_python(settings)
    # Python ignores these, and a command would inherit that.
    for name in () if IS_WINDOWS else ("SIGPIPE", "SIGXFSZ"):
        _signal.signal(getattr(_signal, name), _signal.SIG_DFL)
    _exec(path, command, settings)


def _leave_name_to_first_python(settings: Settings) -> None:
    """The first to start takes it, so that two never write to one file."""
    settings.is_shared, settings.command_pid = True, os.getpid()
    if os.path.isfile(settings.output):
        os.unlink(os.path.realpath(settings.output))


def _exec(path: str, arguments: list[str], settings: Settings) -> None:
    try:
        if IS_WINDOWS:
            from devheap.run.launcher.windows import run_and_wait

            sys.exit(run_and_wait(path, arguments, _environment(settings)))
        os.execve(path, arguments, _environment(settings))
    except OSError as error:
        raise Error(f"cannot start {path}: {error.strerror}") from error


def _installed_command(name: str) -> str | None:
    """The Python script behind a command of this environment, such as `gunicorn`."""
    if os.sep in name or name.startswith("-") or os.path.exists(name):
        return None
    try:
        with open(path := os.path.join(os.path.dirname(sys.executable), name), "rb") as script:
            start = script.read(512)
    except OSError:
        return None
    return path if start.startswith(b"#!") and b"python" in start else None


def _program_name(program: list[str]) -> str:
    if program[0] in ("-c", "-"):
        return "code"
    if program[0] == "-m":
        _check_module(program[1])
        return program[1]
    script = program[0]
    if not os.access(script, os.R_OK):
        if os.path.exists(script):
            raise Error(f"cannot read {script}: {os.strerror(errno.EACCES)}")
        raise Error(f"cannot run {script}: no such file or command; check the path")
    return os.path.splitext(os.path.basename(os.path.abspath(script)))[0]


def _check_module(name: str) -> None:
    package = name.partition(".")[0]
    sys.path.insert(0, "")
    try:
        if not package or not any(finder.find_spec(package, None) for finder in sys.meta_path):
            raise Error(f"cannot run -m {name}: no such module; check the name, or install it")
    finally:
        del sys.path[0]


def _interpreter_flags() -> list[str]:
    """Those that started this Python, without the three that would keep us out."""
    given = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    flags = ["-s", "-P"] if sys.flags.isolated else []
    for previous, word in zip(["", *given], given, strict=False):
        if word.startswith("-") and word[1:2] not in "-WX" and previous not in ("-W", "-X"):
            word = "".join(letter for letter in word if letter not in "IESmc")
        flags += [word] if word != "-" else []
    return flags


def _environment(settings: Settings) -> dict[str, str]:
    environment = dict(os.environ)
    forget_run(environment)
    if sys.flags.ignore_environment:
        environment = {k: v for k, v in environment.items() if not k.startswith("PYTHON")}
    # This Python found the C locale and replaced it. The next must find it too.
    if sys.flags.utf8_mode and environment.get("LC_CTYPE") == "C.UTF-8":
        environment["LC_CTYPE"] = "C"
    paths = [BOOT_FOLDER, environment.get("PYTHONPATH", "")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment | settings.to_environment()
