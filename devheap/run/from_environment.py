"""DEVHEAP_OPTIONS: `_boot/devheap.pth` calls this in place of the launcher, as Python starts."""

import os
import sys

from devheap.errors import UsageError
from devheap.run.settings import BOOT_FOLDER, OPTIONS_VARIABLE, PREFIX, Settings, forget_run

_has_run = False


def start() -> None:
    """Raises if the options are wrong. The .pth file then says so, and the program runs on."""
    global _has_run
    # Python may read one folder's .pth files twice. Under `devheap run`, its own options win.
    if _has_run or BOOT_FOLDER in sys.path:
        return
    _has_run = True
    from devheap.run.agent import start_session
    from devheap.run.launcher.commands import name_of_command

    name = name_of_command(sys.orig_argv)
    if name == "devheap" or not os.environ[OPTIONS_VARIABLE].strip():
        return
    if main := os.environ.get(f"{PREFIX}MAIN"):
        return start_session(main == f"{os.getpid()} {os.getppid()}")
    try:
        os.environ.update(_read_options(name).to_environment())
    except Exception:
        forget_run(os.environ)  # Or each child would say it again.
        raise
    start_session(True)


def _read_options(program_name: str) -> Settings:
    from devheap.run.launcher.preparing import prepare
    from devheap.run.options import parse_options

    try:
        settings, rest = parse_options(_split(os.environ[OPTIONS_VARIABLE])) or (
            Settings(),
            ["--help"],
        )
        if rest:
            raise UsageError(f"{rest[0]!r} is not an option here; see `devheap run --help`")
        prepare(settings, program_name)
    except (UsageError, ValueError) as error:
        from devheap.render.escaping import printable

        raise UsageError(printable(f"{OPTIONS_VARIABLE}: {error}")) from None
    settings.is_shared = True
    return settings


def _split(text: str) -> list[str]:
    """shlex is imported only where it is needed, since it would stay in the program."""
    if not set(text) & set("'\"\\"):
        return text.split()
    import shlex

    return shlex.split(text)
