"""Dataclasses to and from JSON values. pydantic would do this, but takes 0.1 s to import."""

from dataclasses import MISSING, Field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from devheap.errors import InvalidProfile

_Record = TypeVar("_Record")

NOT_IN_JSON = {"key": None}
"""Metadata for a field that JSON leaves out. `{"key": NAME}` gives a field another name there."""
ONLY_IF_SET = {"only_if_set": True}
"""Metadata for a field that JSON leaves out when it is None."""

_FIELDS: dict[type, dict[str, Field[Any]]] = {}
_LARGEST = 2**64
_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}


def json_fields(record: Any) -> dict[str, Field[Any]]:
    """A dataclass's fields by their JSON keys. Those that are keyword-only have none."""
    if record not in _FIELDS:
        keyed = ((each.metadata.get("key", each.name), each) for each in fields(record))
        _FIELDS[record] = {key: each for key, each in keyed if key and not each.kw_only}
    return _FIELDS[record]


def to_json(value: Any) -> Any:
    if value is None or type(value) in _NAMES:
        return value
    if is_dataclass(value):
        return {
            key: to_json(item)
            for key, each in json_fields(value.__class__).items()
            if (item := getattr(value, each.name)) is not None or each.metadata != ONLY_IF_SET
        }
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return str(value) if isinstance(value, str) else list(map(to_json, value))


def from_json(record: type[_Record], document: Any, path: str, **given: object) -> _Record:
    """Unknown keys are ignored, and null means a field's default. `path` is for messages."""
    if not isinstance(document, dict):
        raise InvalidProfile(f"{path}: should be an object")
    for key, each in json_fields(record).items():
        is_required = each.default is MISSING and each.default_factory is MISSING
        if each.name not in given and (is_required or document.get(key) is not None):
            given[each.name] = _checked(each.type, document.get(key), f"{path}.{key}")
    return record(**given)


def _checked(wanted: Any, value: Any, path: str) -> Any:
    origin, inner = get_origin(wanted), get_args(wanted)
    if origin is Literal:
        if value not in inner:
            raise InvalidProfile(f"{path}: should be one of {', '.join(inner)}")
        return value
    if origin in (UnionType, Union):
        return None if value is None and NoneType in inner else _checked(inner[0], value, path)
    if origin is list and isinstance(value, list):
        return [_checked(inner[0], item, f"{path}[{at}]") for at, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _checked(inner[1], item, f"{path}.{key}") for key, item in value.items()}
    if wanted not in _NAMES and origin is None:
        return from_json(wanted, value, path)
    if type(value) is not wanted and (type(value), wanted) != (int, float):
        name = _NAMES.get(wanted, "a list" if origin is list else "an object")
        raise InvalidProfile(f"{path}: should be {name}")
    if wanted in (int, float) and not abs(value) < _LARGEST:
        raise InvalidProfile(f"{path}: should fit in 64 bits")
    return value
