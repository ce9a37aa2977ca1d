"""Fills in the settings that no option gives."""

import os
import sys

from devheap.run.launcher.outputs import check_outputs
from devheap.run.settings import BOOT_FOLDER, Settings


def prepare(settings: Settings, program_name: str) -> None:
    name = "".join(c if c.isalnum() or c in ".-" else "_" for c in program_name)
    default_output = f"devheap-{name[:48]}-{os.getpid()}.heapprofile"
    settings.output = settings.output or os.path.abspath(default_output)
    check_outputs(settings)
    settings.folder = os.getcwd()
    settings.spare = f"/tmp/devheap-{os.urandom(8).hex()}"
    settings.python = sys.executable
    # The finisher must not import the user's `json.py` for the real one. While Python starts,
    # the program's folder is not on the path yet.
    is_starting = not hasattr(sys.modules["__main__"], "__file__")
    libraries = sys.path[0 if sys.flags.safe_path or is_starting else 1 :]
    home = os.path.dirname(os.path.dirname(BOOT_FOLDER))
    settings.python_path = os.pathsep.join([*filter(None, libraries), home])
