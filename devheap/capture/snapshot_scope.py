"""What a snapshot's walk is told: above all, to leave out devheap's own modules and threads."""

import _signal  # type: ignore[import-not-found]
import os
import sys

from devheap.capture.facts import program_name
from devheap.capture.unpatched import thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from devheap._native.core import Scope

_LONGEST_COMMAND = 1500
_Module = type(sys)
# `vars` and `getattr` would wake a lazily loaded module.
_namespace_of = vars(_Module)["__dict__"].__get__

_hidden: list["hidden"] = []
_our_libraries: set[str] = set()
_private: list[tuple[dict[str, "ModuleType"], object]] = []


class hidden:
    """Within it, snapshots leave out this thread, these objects, and all that only they reach.

    The frames of a module's functions are left out with its `vars`.
    """

    def __init__(self, *objects: object) -> None:
        self.objects = objects

    def __enter__(self) -> None:
        # A forked child may give this ident to a thread of the program's.
        self.pid, self.thread = os.getpid(), thread.get_ident()
        _hidden.append(self)

    def __exit__(self, *exception: object) -> None:
        _hidden.remove(self)


class hiding_imports:
    """Snapshots leave out the libraries first imported within it, unless the program uses them.

    The standard library always shows: too much of a program's state can hang from it.
    """

    def __enter__(self) -> None:
        self.before = set(map(_package, _modules()))

    def __exit__(self, *exception: object) -> None:
        _our_libraries.update(set(map(_package, _modules())) - self.before)
        _our_libraries.difference_update(sys.stdlib_module_names)


def hide_modules(modules: dict[str, "ModuleType"], owner: object) -> None:
    """Snapshots leave out the owner, and the modules for as long as they are in the dict."""
    _private.append((modules, owner))


def _package(name: object) -> str:
    return name.partition(".")[0] if type(name) is str else ""


def _modules() -> dict[str, object]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(name) is str and issubclass(type(module), _Module)
    }


def module_namespaces() -> dict[str, dict[str, object]]:
    return {name: _namespace_of(module) for name, module in _modules().items()}


def _home_of(value: object) -> object:
    """The name of the module that a module, class or function belongs to."""
    if issubclass(type(value), _Module):
        return _namespace_of(value).get("__name__")
    if issubclass(type(value), type):
        return vars(type)["__dict__"].__get__(value).get("__module__")
    return value.__module__ if type(value) is type(_home_of) else None


def _packages_only_we_use() -> set[str]:
    ours = {"devheap", *_our_libraries}
    used = {
        _package(_home_of(value))
        for name, namespace in (module_namespaces() if _our_libraries else {}).items()
        if _package(name) not in ours
        for value in list(namespace.values())
    }
    return {"devheap"} | (ours - used)


def _libraries() -> tuple[str, ...]:
    """How the names of files begin that are not the user's own."""
    endings = ("site-packages", "dist-packages")
    folders = [path for path in sys.path if type(path) is str and path.endswith(endings)]
    folders += map(os.path.dirname, filter(None, (os.__file__, sys.executable)))
    return ("<frozen ", *(os.path.join(folder, "") for folder in folders if folder))


def _signal_handlers() -> tuple[int, ...]:
    """Their addresses, since what we ourselves refer to is left out."""
    return tuple(id(_signal.getsignal(number)) for number in range(1, _signal.NSIG))


def _json_text(text: str) -> str:
    units = memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]
    plain = (chr(u) if 32 <= u < 127 and chr(u) not in '"\\' else f"\\u{u:04x}" for u in units)
    return f'"{"".join(plain)}"'


def _about(moment: str) -> bytes:
    command = ",".join(map(_json_text, program_name()))
    command = command if len(command) < _LONGEST_COMMAND else ""
    return f',"pid":{os.getpid()},"moment":"{moment}","command":[{command}]'.encode()


def scope(moment: str = "asked") -> "Scope":
    modules, packages = _modules(), _packages_only_we_use()
    ours = [module for name, module in modules.items() if _package(name) in packages]
    ours += [each for kept, _ in _private for each in list(kept.values()) if type(each) is _Module]
    marks = _hidden.copy()
    marked = [each for mark in marks for each in (mark, *mark.objects)]
    objects = (*ours, *map(_namespace_of, ours), *marked, *(owner for _, owner in _private))
    threads = tuple(mark.thread for mark in marks if mark.pid == os.getpid())
    active = _namespace_of(modules.get("threading", sys)).get("_active")
    active = active if type(active) is dict else {}
    return objects, threads, active, _libraries(), _signal_handlers(), _about(moment)
