"""Fills in the settings that no option gives."""

import os
import sys

from devheap.run.launcher.outputs import check_outputs
from devheap.run.settings import BOOT_FOLDER, Settings
from devheap.system import IS_WINDOWS


def prepare(settings: Settings, program_name: str) -> None:
    name = "".join(c if c.isalnum() or c in ".-" else "_" for c in program_name)
    default_output = f"devheap-{name[:48]}-{os.getpid()}.heapprofile"
    settings.output = settings.output or os.path.abspath(default_output)
    check_outputs(settings)
    settings.folder = os.getcwd()
    settings.spare = "" if IS_WINDOWS else f"/tmp/devheap-{os.urandom(8).hex()}"
    settings.python = _interpreter()
    # The finisher must not import the user's `json.py` for the real one. While Python starts,
    # the program's folder is not on the path yet.
    is_starting = not hasattr(sys.modules["__main__"], "__file__")
    libraries = sys.path[0 if sys.flags.safe_path or is_starting else 1 :]
    home = os.path.dirname(os.path.dirname(BOOT_FOLDER))
    settings.python_path = os.pathsep.join([*filter(None, libraries), home])


def _interpreter() -> str:
    """The finisher's. In an application that embeds Python, `sys.executable` is the application."""
    if IS_WINDOWS:  # A virtual environment has only a launcher.
        return os.path.join(sys.base_exec_prefix, "python.exe")
    name = os.path.basename(os.path.realpath(sys.executable or ""))
    if name.rstrip("0123456789.td") == "python" and os.path.isfile(sys.executable):
        return sys.executable
    name = "python{}.{}{}".format(*sys.version_info[:2], sys.abiflags)
    # A relocated copy of Python names its new place only in its standard library's path.
    homes = [sys.base_exec_prefix, os.path.dirname(os.path.dirname(os.path.dirname(os.__file__)))]
    paths = [os.path.join(home, "bin", name) for home in homes]
    return next(filter(os.path.isfile, paths), paths[0])
