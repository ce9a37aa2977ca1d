"""Shows objects without running any of the program's code, such as a `__repr__` or a property."""

from itertools import count
from typing import Any

from devheap.capture.extension import core
from devheap.formats.devtools.encoding import loads
from devheap.inspector.protocol import Property, Refusal, RemoteObject

_MOST_HELD = 10_000
_SHOWN_BYTES = 40
_SIZED = (list, tuple, dict, set, frozenset, bytes, bytearray)


def _text(label: bytes) -> str:
    return str(loads(b'"%b"' % label))


class Previews:
    """Keeps each object that a client can open alive, until it lets go or leaves."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[object, str]] = {}
        self._ids = count(1)

    def describe(self, value: Any, group: str) -> RemoteObject:
        kind, name = type(value), _text(core.object_name(value))
        if value is None:
            return RemoteObject(type="undefined", description="None")
        if kind is bool:
            return RemoteObject(type="boolean", value=value, description=str(value))
        if kind is str:
            return RemoteObject(type="string", value=name)
        if kind is int or kind is float:
            is_exact = abs(value) < 2**53
            return RemoteObject(type="number", value=value if is_exact else None, description=name)
        description = name
        # `in` would call a metaclass's `__eq__`.
        if any(kind is sized for sized in _SIZED):
            description += f"({len(value):,})"
        if kind is bytes or kind is bytearray:
            description += f" {bytes(value[:_SHOWN_BYTES])!r}" + "…" * (len(value) > _SHOWN_BYTES)
        self._held[id := str(next(self._ids))] = value, group
        if len(self._held) > _MOST_HELD:
            self.release(next(iter(self._held)))
        return RemoteObject(type="object", class_name=name, description=description, object_id=id)

    def fields(self, id: str) -> list[Property]:
        if id not in self._held:
            raise Refusal("that object has been released")
        owner, group = self._held[id]
        first, total = core.object_fields(owner)
        shown = [
            Property(name=_text(name), value=self.describe(each, group)) for name, each in first
        ]
        if total > len(first):
            rest = RemoteObject(type="undefined", description=f"{total - len(first):,} more")
            shown.append(Property(name="…", value=rest))
        return shown

    def release(self, id: str) -> None:
        self._held.pop(id, None)

    def release_group(self, group: str) -> None:
        self._held = {id: held for id, held in self._held.items() if held[1] != group}

    def release_all(self) -> None:
        self._held.clear()
