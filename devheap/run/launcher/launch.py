"""Finds the program, then becomes a plain `python`.

So the program has Python's own `__main__`, tracebacks and exit status, and our pid.
"""

import errno
import os
import sys

from devheap.errors import Error
from devheap.run.launcher.outputs import check_outputs
from devheap.run.settings import BOOT_FOLDER, Settings, forget_run


def launch(settings: Settings, program: list[str]) -> int:
    program = [_installed_command(program[0]) or program[0], *program[1:]]
    name = "".join(c if c.isalnum() or c in ".-" else "_" for c in _program_name(program))
    default_output = f"devheap-{name[:48]}-{os.getpid()}.heapprofile"
    settings.output = settings.output or os.path.abspath(default_output)
    check_outputs(settings)
    settings.main = f"{os.getpid()} {os.getppid()}"
    settings.folder = os.getcwd()
    settings.python = sys.executable
    # The finisher must not import the user's `json.py` for the real one.
    libraries = sys.path[0 if sys.flags.safe_path else 1 :]
    home = os.path.dirname(os.path.dirname(BOOT_FOLDER))
    settings.python_path = os.pathsep.join([*libraries, home])

    flags = _interpreter_flags()
    try:
        os.execve(sys.executable, [sys.executable, *flags, *program], _environment(settings))
    except OSError as error:
        raise Error(f"cannot start {sys.executable}: {error.strerror}") from error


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
        import shutil

        found = shutil.which(script)
        way_out = f"if {found} is a Python script, give that path" if found else "check the path"
        raise Error(f"cannot run {script}: no such file; {way_out}")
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
