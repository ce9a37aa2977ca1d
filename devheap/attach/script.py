"""The text that the target's main thread runs, at a time of its own choosing."""

import os
import sys

import devheap

# An exception here would surface in the program, as would a signal handler's while we import. So
# the main thread only starts a thread, with a copy of `_thread` that gevent has not patched.
# Until the agent takes that over, a raised threshold keeps collections, and so the program's
# finalizers, off that thread; see _native/process/gc_deferral.h.
_START = """\
try:
    exec({start!a}, {{}})
except Exception:
    pass
"""
_START_THREAD = """\
import _imp, _thread, gc, sys
if "_signal" not in sys.modules:  # In an embedded Python, the import would take over SIGINT.
    import _signal
    if _signal.getsignal(2) is _signal.default_int_handler:
        _signal.signal(2, _signal.SIG_DFL)
thread = _imp.create_builtin(_thread.__spec__)
_imp.exec_builtin(thread)
threshold = gc.get_threshold()[0]
raised = threshold and threshold + 1_000_000
def restore():
    if gc.get_threshold()[0] == raised:
        gc.set_threshold(threshold)
gc.set_threshold(raised)
try:
    thread.start_new_thread(exec, ({work!a}, {{"restore": restore}}))
except BaseException:
    restore()
    raise
"""

# If we have given up by now, the folder is gone, or holds only this script. Anyone could then have
# made another of that name.
_WORK = """\
import _signal, os, sys
_signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals())
folder, home, request = {arguments!a}
work = None
try:
    if os.lstat(folder).st_uid == os.geteuid():
        if not os.path.exists(folder + "/wanted"):
            os.unlink(folder + "/script.py")
            os.rmdir(folder)
        else:
            try:
                if "devheap" not in sys.modules:
                    import _frozen_importlib as loading, _frozen_importlib_external as finding
                    spec = finding.PathFinder.find_spec("devheap", [home])
                    if spec is None:
                        raise ImportError(f"cannot read {{home}}; install devheap where it can")
                    loading._load(spec)
                from devheap.attach.agent import core, serve
            except Exception as error:
                with open(folder + "/draft", "w", encoding="utf-8", errors="replace") as file:
                    file.write(str(error))
                os.rename(folder + "/draft", folder + "/failed")
            else:
                work = lambda: serve(folder, **request)
                restore()
                core.call_deferring_gc(work)
except OSError:
    pass
finally:
    work or restore()
"""


def script_for(folder: str, request: dict[str, object]) -> str:
    """`request` holds the arguments of `agent.serve`."""
    home = os.path.dirname(devheap.__path__[0])
    work = _WORK.format(arguments=(folder, home, request))
    return _START.format(start=_START_THREAD.format(work=work))


def our_packages() -> list[str]:
    return [path for path in sys.path if path.endswith("-packages")]
