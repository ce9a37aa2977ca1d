"""`_thread` and `time` as CPython made them.

gevent, eventlet and freezegun replace functions in the copies that the program imports. Our
threads must be real ones, and keep real time.
"""

import _imp
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _thread as thread
    import time
else:

    def _fresh_copy(name):
        module = _imp.create_builtin(sys.modules[name].__spec__)
        _imp.exec_builtin(module)
        return module

    thread, time = _fresh_copy("_thread"), _fresh_copy("time")

__all__ = ["thread", "time"]
