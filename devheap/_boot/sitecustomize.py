"""Starts sampling in each Python that `devheap run` has put this folder on the path of.

Any Python may load this file, however old and with or without devheap, so it keeps to old syntax
and says nothing.
"""

import os
import sys


def _start(folder):  # type: (str) -> None
    # Under a command that is not Python, each Python that no other started is a main process.
    own_pids = str(os.getpid()) + " " + str(os.getppid())
    is_main = os.environ.get("DEVHEAP_RUN_MAIN", "") in ("", own_pids)
    if sys.version_info[:2] < (3, 11) or "DEVHEAP_RUN_OUTPUT" not in os.environ:
        return
    # A subinterpreter imports `site` again, in a process that has its session.
    if not getattr(__import__("_thread"), "_is_main_interpreter", lambda: True)():
        return
    # The main process uses the devheap that launched it, even one that is not installed.
    home = [os.path.dirname(os.path.dirname(folder))] if is_main else []
    sys.path[:0] = home
    try:
        try:
            __import__("devheap")
        finally:
            del sys.path[: len(home)]
        from devheap.run.agent import start_session

        start_session(is_main)
    except Exception as error:
        if is_main:
            sys.stderr.write("devheap: running without a profile: " + str(error) + "\n")


def _boot():  # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != folder]
    sys.path_importer_cache.pop(folder, None)
    start, this_module = _start, sys.modules.pop("sitecustomize")
    try:
        # If there is no other, `site` takes the ImportError to mean that there is none at all.
        __import__("sitecustomize")
    finally:
        start(folder)
        del this_module


_boot()
