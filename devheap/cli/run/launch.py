"""Checks what can be checked before the program starts, then becomes a plain `python`.

So the program has Python's own `__main__`, tracebacks and exit status, and our pid.
"""

import errno
import os
import sys

from devheap.cli.run.settings import BOOT_FOLDER, Settings, forget_run
from devheap.errors import Error, UsageError


def launch(settings: Settings, program: list[str]) -> int:
    program = [_installed_command(program[0]) or program[0], *program[1:]]
    name = "".join(c if c.isalnum() or c in ".-" else "_" for c in _program_name(program))
    default_output = f"devheap-{name[:48]}-{os.getpid()}.heapprofile"
    settings.output = settings.output or os.path.abspath(default_output)
    settings.started_ns = check_writable(settings.output)
    _check_format(settings.output)
    _check_snapshot(settings)
    _check_timeline(settings)
    _check_inspector(settings)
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


def _check_format(output: str) -> None:
    if not output.endswith(".heapprofile") and not is_device(output):
        from devheap.formats.saving import output_format

        if output_format(output).only_unit not in (None, "bytes"):
            raise UsageError(f"{output}: a heap profile cannot be a .cpuprofile; use --cpu")


def _check_snapshot(settings: Settings) -> None:
    path = settings.snapshot
    if not path:
        if settings.redact and not (settings.inspect or settings.inspect_wait):
            raise UsageError("--redact applies to snapshots; add --snapshot FILE or --inspect")
    elif not (path.endswith((".heapsnapshot", ".heaptimeline")) or is_device(path)):
        raise UsageError(f"{path}: end a snapshot's name in .heapsnapshot or .heaptimeline")
    else:
        check_writable(path)


def _check_inspector(settings: Settings) -> None:
    if given := {settings.inspect, settings.inspect_wait} - {""}:
        from devheap.server.address import Address

        address = Address.parse(min(given - {"default"}, default="localhost"))
        address.listen().close()
        settings.inspect = str(address)


def _check_timeline(settings: Settings) -> None:
    paths = list(filter(None, [settings.cpu, settings.trace]))
    if settings.cpu_interval and not paths:
        raise UsageError("--cpu-interval needs --cpu FILE or --trace FILE")
    files = [
        os.path.realpath(path)
        for path in [settings.output, settings.snapshot, *paths]
        if not is_device(path)
    ]
    for path in paths:
        check_writable(path)
        if files.count(os.path.realpath(path)) > 1:
            raise UsageError(f"{path} is named for two outputs; give each its own file")
    if settings.cpu and not settings.cpu.endswith(".cpuprofile") and not is_device(settings.cpu):
        from devheap.formats.saving import output_format

        if output_format(settings.cpu).only_unit == "bytes":
            raise UsageError(f"{settings.cpu}: that format cannot hold time; write a .cpuprofile")


def is_device(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def check_writable(path: str) -> int:
    """Returns the time, as that file system has it."""
    if is_device(path):
        return 0
    probe = os.path.join(os.path.dirname(os.path.realpath(path)), f".devheap-{os.getpid()}.tmp")
    try:
        if os.path.isdir(path) or path.endswith(os.sep):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if len(os.fsencode(os.path.basename(path))) > 255:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        with open(probe, "wb"):
            try:
                return os.stat(probe).st_mtime_ns
            finally:
                os.unlink(probe)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose another path") from error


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
