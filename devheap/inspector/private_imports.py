"""Imports the server's libraries before the program starts, without shadowing its modules.

The program may have a `token.py` or an `email` package of its own, which Python would never look
for while ours is in `sys.modules`. So we keep ours out of it. When the program imports one of
their names and its path leads to the same file, it gets our copy: loading a second one would break
the C modules that remember the first.
"""

import builtins
import sys

from devheap.capture.snapshot_scope import hide_modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# eventlet searches all that `sys.modules` leads to through dicts, lists and attributes. It fails
# on pydantic's classes, and warns if it misses one of the standard library's locks.
_USING_PYDANTIC = ("devheap.formats.devtools", "devheap.inspector.")


def _package(name: str) -> str:
    return name.partition(".")[0]


class _WaitingModules:
    """A finder for `sys.meta_path`."""

    def __init__(self, modules: "dict[str, ModuleType]", needs: dict[str, set[str]]) -> None:
        self._beyond_eventlet = modules, needs
        self._standard = [
            module for name, module in modules.items() if _package(name) in sys.stdlib_module_names
        ]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        modules, _ = self._beyond_eventlet
        if "." in name or name not in modules or (spec := self._spec_if_same(name)) is None:
            return None
        spec.loader = _HandOver(spec.loader, lambda: self._release(name))  # type: ignore[assignment]
        return spec

    def _spec_if_same(self, name: str) -> "ModuleSpec | None":
        ours = getattr(self._beyond_eventlet[0].get(name), "__spec__", None)
        for finder in sys.meta_path:
            can_find = finder is not self and hasattr(finder, "find_spec")
            if can_find and (spec := finder.find_spec(name, None)):
                return spec if ours and spec.origin == ours.origin else None
        return None

    def _release(self, wanted: str) -> None:
        """Puts a package into `sys.modules`, with all that importing it would have put there."""
        modules, needs = self._beyond_eventlet
        packages = [wanted]
        for package in packages:
            packages += [
                other
                for other in needs.get(package, ())
                if other not in packages and other not in sys.modules and self._spec_if_same(other)
            ]
        for name in list(modules):
            if _package(name) in packages and (module := modules.pop(name, None)):
                sys.modules[name] = module


class _HandOver:
    """A loader. Python gives the importer whatever `exec_module` leaves in `sys.modules`."""

    def __init__(self, real: "Any", release: "Callable[[], None]") -> None:
        self._real, self._release = real, release

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._real, name)

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        if sys.modules.get(module.__name__) is module:
            self._release()
        if sys.modules.get(module.__name__, module) is module:  # It asks for a copy of its own.
            self._real.exec_module(module)


class private_imports:
    """Modules first imported in the block leave `sys.modules` when it ends. Single-threaded."""

    def __enter__(self) -> None:
        self._before = set(sys.modules)
        self._needs: dict[str, set[str]] = {}
        self._importing = [""]
        self._real_import = builtins.__import__
        builtins.__import__ = self._note_import

    def _note_import(
        self,
        name: str,
        globals: "Any" = None,
        locals: "Any" = None,
        fromlist: "Any" = (),
        level: int = 0,
    ) -> "ModuleType":
        importer = _package((globals or {}).get("__name__", ""))
        package = importer if level else _package(name)
        for each in (importer, self._importing[-1]):
            self._needs.setdefault(each, set()).add(package)
        self._importing.append(package)
        try:
            return self._real_import(name, globals, locals, fromlist, level)
        finally:
            self._importing.pop()

    def __exit__(self, *exception: object) -> None:
        builtins.__import__ = self._real_import
        waiting = {}
        for name in sorted(set(sys.modules) - self._before, reverse=True):
            if _package(name) not in self._before and name not in sys.builtin_module_names:
                waiting[name] = sys.modules.pop(name)
            elif name.startswith(_USING_PYDANTIC) and name != "devheap.inspector.listening":
                parent, _, child = name.rpartition(".")
                waiting[name] = sys.modules.pop(name)
                delattr(sys.modules[parent], child)
        finder = _WaitingModules(waiting, self._needs)
        hide_modules(waiting, finder)
        sys.meta_path.insert(0, finder)
