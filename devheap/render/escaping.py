"""Users' names and paths, made safe and short for a terminal."""

import os
import shlex

from devheap.model.frames import valid_text
from devheap.system import IS_WINDOWS, with_slashes

BARS = "▁▂▃▄▅▆▇█"
_DRAWING = BARS + "├└│─"
_PLAIN_DRAWING = str.maketrans(_DRAWING, "_.:-=+*#+`|-")


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on spelled as an escape."""
    if text.isprintable():
        return text
    return "".join(c if _is_plain(c) else ascii(c)[1:-1] for c in valid_text(text))


def _is_plain(character: str) -> bool:
    """Joiners are part of emoji and of Persian words. An emoji may be newer than this Python."""
    is_emoji = "\U0001f000" <= character <= "\U0001faff"
    return character.isprintable() or character in "\u200c\u200d" or is_emoji


def location(file: str | None, line: int | None = None) -> str:
    """`file:line`, relative to the current folder if it lies there."""
    if not file:
        return ""
    return printable(f"{_relative(file)}:{line}" if line else _relative(file))


def shell_word(path: str) -> str:
    """`path` as it must be typed in a command, whatever bytes it holds."""
    path = _relative(path)
    path = os.path.join(os.curdir, path) if path.startswith("-") and path != "-" else path
    if IS_WINDOWS:
        return f'"{printable(path)}"' if set(path) & set(" &()^;,'") else printable(path)
    if path.isprintable():
        return shlex.quote(path)
    plain = set(range(32, 127)) - set(b"\\'")
    return "$'" + "".join(chr(b) if b in plain else f"\\x{b:02x}" for b in os.fsencode(path)) + "'"


def _relative(path: str) -> str:
    try:
        here = with_slashes(os.path.join(os.getcwd(), ""))
    except OSError:
        return path
    return with_slashes(path).removeprefix(here) if here != "/" else path


def explanation(file: str | None) -> str:
    """A stand-in for the source line of a file that has none."""
    return "(importing modules)" if file and file.startswith("<frozen importlib") else ""


def for_encoding(text: str, encoding: str) -> str:
    """`text` with only what `encoding` has: drawings become ASCII, and the rest is escaped."""
    if _DRAWING.encode(encoding, errors="replace").decode(encoding) != _DRAWING:
        text = text.translate(_PLAIN_DRAWING)
    return text.encode(encoding, errors="backslashreplace").decode(encoding)
