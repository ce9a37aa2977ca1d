"""JSON in and out, past the nesting and the strings that orjson refuses."""

import json
import sys
import threading
from typing import Any

from devheap.errors import InvalidProfile

if "t" in getattr(sys, "abiflags", ""):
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


MAX_NESTING = 9000
"""Arrays and objects inside each other. A level of a call tree takes two."""

_recursion_limit_lock = threading.Lock()


def valid_text(text: str) -> str:
    """`text` with lone surrogates, which no UTF-8 file can hold, spelled as escapes."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()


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
    try:
        return decode_strictly(data)
    except (ValueError, RecursionError):
        text = data.decode("utf-8-sig", errors="surrogateescape")
    with _recursion_limit_lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(MAX_NESTING + 500)
        try:
            return json.loads(text, parse_constant=_refuse_constant)
        except RecursionError:
            raise InvalidProfile(
                f"its JSON nests more than {MAX_NESTING:,} deep, our limit"
            ) from None
        except json.JSONDecodeError as error:
            raise InvalidProfile(_describe(error)) from None
        except ValueError as error:
            raise InvalidProfile(f"damaged JSON: {error}") from None
        finally:
            sys.setrecursionlimit(limit)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _describe(error: json.JSONDecodeError) -> str:
    place = f"line {error.lineno}, column {error.colno}"
    rest = error.doc[error.pos :]
    if error.msg.startswith("Unterminated") or (len(rest) < 8 and not {*"]}"} & {*rest}):
        return f"{place}: the JSON is cut off; record or copy the file again"
    return f"{place}: damaged JSON ({error.msg.lower()})"
