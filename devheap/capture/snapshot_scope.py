"""Keeps devheap's own modules, threads and objects out of snapshots."""

import os
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from devheap._native.core import Scope

_hidden: list["hidden"] = []


class hidden:
    """Within it, snapshots leave out this thread, these objects, and all that only they reach.

    The frames of a module's functions are left out with its `vars`.
    """

    def __init__(self, *objects: object) -> None:
        self.objects = objects

    def __enter__(self) -> None:
        # A forked child may give this ident to a thread of the program's.
        self.pid, self.thread = os.getpid(), get_ident()
        _hidden.append(self)

    def __exit__(self, *exception: object) -> None:
        _hidden.remove(self)


def scope() -> "Scope":
    # `vars` and `getattr` would wake a lazily loaded module.
    namespace_of = vars(type(sys))["__dict__"].__get__
    modules = {
        name: module
        for name, module in list(sys.modules.items())
        if type(name) is str and issubclass(type(module), type(sys))
    }
    ours = [module for name, module in modules.items() if name.partition(".")[0] == "devheap"]
    marks = _hidden.copy()
    marked = [each for mark in marks for each in (mark, *mark.objects)]
    objects = (*ours, *map(namespace_of, ours), *marked)
    threads = tuple(mark.thread for mark in marks if mark.pid == os.getpid())
    active = namespace_of(modules.get("threading", sys)).get("_active")
    return objects, threads, active if type(active) is dict else {}
