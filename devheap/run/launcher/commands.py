"""Tells a command, such as `uv run app.py` or `./entry.sh`, from a Python script."""

import os
import sys

from devheap.errors import Error, UsageError
from devheap.system import IS_WINDOWS

_FLAGS_WITH_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")


def find_command(program: list[str]) -> str | None:
    """The file to execute, or None if Python should run the program."""
    name = program[0]
    if name.startswith("-") or os.path.exists(os.path.join(name, "__main__.py")):
        return None
    if os.path.isfile(name) and not _is_other_program(name):
        return None
    path = name if os.path.isfile(name) else _search(name)
    if path and not os.access(path, os.X_OK):
        raise Error(f"cannot run {name}: it is not Python, and not executable; use chmod +x")
    if path and _is_python(name):
        _check_python_flags(program)
    return path


def _is_other_program(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            start = file.read(512)
    except OSError:
        return False
    names_other_interpreter = start.startswith(b"#!") and b"python" not in start.split(b"\n")[0]
    is_script = path.endswith((".py", ".pyz"))
    return start.startswith((b"\x7fELF", b"MZ\x90")) or (names_other_interpreter and not is_script)


def _search(name: str) -> str | None:
    """Our own environment comes last, for when it has not been activated."""
    folders = [] if os.sep in name else [*os.get_exec_path(), os.path.dirname(sys.executable)]
    endings = ("", ".exe", ".bat", ".cmd") if IS_WINDOWS else ("",)
    paths = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _is_python(command: str) -> bool:
    return os.path.basename(command).startswith("python")


def _split_python_command(command: list[str]) -> tuple[list[str], list[str]]:
    """Python's flags, and then the program with `-m` or `-c` as a word of its own."""
    flags, rest = [], command[1:]
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word in _FLAGS_WITH_A_VALUE:
            del rest[:1]
        elif word[1] not in "-WX":
            cut = next((at for at, letter in enumerate(word) if letter in "mc"), len(word))
            flags.append(word[:cut])
            if word[cut:]:
                return flags, [f"-{word[cut]}", *filter(None, [word[cut + 1 :]]), *rest]
    return flags, rest


def _check_python_flags(command: list[str]) -> None:
    if keeping_out := set("".join(_split_python_command(command)[0])) & set("IES"):
        flag = f"-{min(keeping_out)}"
        raise UsageError(f"{flag} keeps devheap out; use `{command[0]} {flag} -m devheap run ...`")


def name_of_command(command: list[str]) -> str:
    """For the default name of its profile."""
    if not command:  # An application that embeds Python need not pass it any arguments.
        return os.path.basename(sys.executable or "python")
    is_python = _is_python(command[0]) or command is sys.orig_argv
    first, *rest = (_split_python_command(command)[1] if is_python else command) or ["-"]
    if first in ("-", "-c", "-m"):
        return rest[0] if first == "-m" and rest else "code"
    return os.path.splitext(os.path.basename(os.path.abspath(first)))[0]
