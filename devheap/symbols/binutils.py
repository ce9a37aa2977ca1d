"""Asks GNU binutils what lies at an address in a library's file."""

import os
import re
import subprocess
from bisect import bisect_right
from collections.abc import Collection
from typing import NamedTuple

TOOLS = ("addr2line", "nm", "readelf")
_LONGEST_WAIT = 120

_BUILD_ID = re.compile(r"Build ID: (\w+)")
_SYMBOL = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [TtWwi] ([^@\n]+)", re.MULTILINE)
_PLACE = re.compile(r"(.+):(\d+)( \(discriminator \d+\))?")


class DebugLine(NamedTuple):
    function: str
    file: str = ""
    line: int | None = None


def _output(*command: str, given: str = "") -> str:
    """Empty if the tool fails, as it does on a file that is no library."""
    try:
        return subprocess.run(
            command,
            input=given,
            capture_output=True,
            text=True,
            errors="backslashreplace",
            timeout=_LONGEST_WAIT,
            env={"LC_ALL": "C", "PATH": os.environ.get("PATH", os.defpath)},
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def build_id(path: str) -> str:
    found = _BUILD_ID.search(_output("readelf", "--notes", path))
    return found[1] if found else ""


def sources_at(path: str, offsets: Collection[int]) -> dict[int, list[DebugLine]]:
    """For each offset that has a name: the function, then any that were inlined into it."""
    sources = _from_debug_information(path, offsets)
    return sources | _from_symbols(path, [offset for offset in offsets if offset not in sources])


def _from_debug_information(path: str, offsets: Collection[int]) -> dict[int, list[DebugLine]]:
    given = "".join(f"{offset:#x}\n" for offset in offsets)
    text = _output(
        "addr2line",
        "--addresses",
        "--functions",
        "--inlines",
        "--demangle",
        "--exe",
        path,
        given=given,
    )
    sources = {}
    for answer in re.split(r"^0x", text, flags=re.MULTILINE)[1:]:
        offset, *lines = answer.splitlines()
        places = list(map(_PLACE.fullmatch, lines[1::2]))
        # With no line to go by, addr2line gives the nearest name before, however far that is.
        if (
            places
            and all(place and place[1] != "??" for place in places)
            and "??" not in lines[::2]
        ):
            # For an inlined C++ function that has no linker name, it repeats the outermost one.
            lines[0] = "(inlined)" if len(lines) > 2 and lines[0] == lines[-2] else lines[0]
            sources[int(offset, 16)] = [
                DebugLine(function, place[1], int(place[2]) or None)
                for function, place in zip(lines[::2], places, strict=False)
                if place
            ][::-1]
    return sources


def _from_symbols(path: str, offsets: list[int]) -> dict[int, list[DebugLine]]:
    """A stripped library still names the functions that it exports."""
    if not offsets:
        return {}
    listing = ["nm", "--defined-only", "--print-size", "--no-sort", "--demangle", path]
    text = _output(*listing) or _output(*listing, "--dynamic")
    symbols = sorted(
        (int(start, 16), int(size, 16), name) for start, size, name in _SYMBOL.findall(text)
    )
    sources = {}
    for offset in offsets:
        if after := bisect_right(symbols, (offset + 1,)):
            start, size, name = symbols[after - 1]
            if offset < start + size:
                sources[offset] = [DebugLine(name)]
    return sources
