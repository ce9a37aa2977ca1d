"""Reads and writes JSON, including the deep nesting and odd strings that orjson refuses."""

import json
import re
import sys
from contextlib import suppress
from typing import Any

from devheap.errors import InvalidProfile
from devheap.model.frames import valid_text

if "free-threading" in sys.version:
    # Importing orjson would turn the GIL back on in a free-threaded program.
    _encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=list)

    def _encode(value: Any) -> bytes:
        return _encoder.encode(value).encode()

    def decode_strictly(data: bytes) -> Any:
        return json.loads(data.decode(), parse_constant=_refuse_constant)

else:
    import orjson

    def _encode(value: Any) -> bytes:
        return orjson.dumps(value, default=list)

    def decode_strictly(data: bytes) -> Any:
        return orjson.loads(data)


_WHOLE_FLOAT = re.compile(rb"\.0+[,\]}\s]|[eE][-+]?\d+[,\]}\s]")


def _with_valid_text(value: Any) -> Any:
    if isinstance(value, str):
        return valid_text(value)
    if isinstance(value, dict):
        return {valid_text(key): _with_valid_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_valid_text(item) for item in value]
    return value


def dumps(value: Any) -> bytes:
    """Encode a shallow value. Any sequence, such as an array or a range, becomes a list."""
    try:
        return _encode(value)
    except (TypeError, UnicodeEncodeError):
        return _encode(_with_valid_text(value))


def loads(data: bytes) -> Any:
    data = data.removeprefix(b"\xef\xbb\xbf")
    with suppress(ValueError, RecursionError):
        return decode_strictly(data)
    from devheap.formats.devtools import deep_json

    try:
        return deep_json.parse(data.decode(errors="surrogateescape"))
    except json.JSONDecodeError as error:
        raise InvalidProfile(_describe(error)) from None
    except ValueError as error:
        raise InvalidProfile(f"damaged JSON: {error}") from None


def loads_leniently(data: bytes) -> Any:
    return with_whole_numbers(loads(data)) if _WHOLE_FLOAT.search(data) else loads(data)


def with_whole_numbers(document: Any) -> Any:
    """JSON has one kind of number, and some tools write 1 as `1.0`. Makes those ints, in place."""
    pending = [document] if isinstance(document, dict | list) else []
    while pending:
        holder = pending.pop()
        if isinstance(holder, list) and {float, list, dict}.isdisjoint(map(type, holder)):
            continue
        for key, value in enumerate(holder) if isinstance(holder, list) else holder.items():
            if isinstance(value, dict | list):
                pending.append(value)
            elif type(value) is float and value.is_integer() and abs(value) < 2**64:
                holder[key] = int(value)
    return document


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _describe(error: json.JSONDecodeError) -> str:
    place = f"line {error.lineno}, column {error.colno}"
    rest = error.doc[error.pos :]
    if error.msg.startswith("Unterminated") or (len(rest) < 8 and not {*"]}"} & {*rest}):
        return f"{place}: the JSON is cut off; record or copy the file again"
    return f"{place}: damaged JSON ({error.msg.lower()})"
