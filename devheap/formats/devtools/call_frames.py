"""Call frames on the wire, where lines and columns count from 0 and -1 is unknown."""

from typing import Any

from devheap.errors import InvalidProfile
from devheap.model.frames import CallFrame, CodeType


def to_wire(frame: CallFrame) -> dict[str, Any]:
    return {
        "functionName": frame.function_name,
        "scriptId": str(frame.script_id),
        "url": frame.url,
        "lineNumber": (frame.line or 0) - 1,
        "columnNumber": (frame.column or 0) - 1,
    }


def from_wire(wire: dict[str, Any]) -> CallFrame:
    """What is unknown may be missing, as in traces, or null."""
    name, url = wire.get("functionName") or "", wire.get("url") or ""
    line, column = wire.get("lineNumber"), wire.get("columnNumber")
    line, column = -1 if line is None else line, -1 if column is None else column
    if (type(name), type(url), type(line), type(column)) != (str, str, int, int):
        raise InvalidProfile("a callFrame has a name or a position of the wrong type")
    return foreign_frame(name, url, line + 1, column + 1)


def foreign_frame(name: str, url: str, line: int, column: int) -> CallFrame:
    """A frame of V8's, from a line and a column that count from 1."""
    is_state = not url and name.startswith("(") and name.endswith(")")
    code_type = CodeType.SYNTHETIC if is_state else CodeType.NATIVE
    return CallFrame(name, url, max(line, 0) or None, max(column, 0) or None, "", code_type)
