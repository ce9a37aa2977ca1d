"""Frames from the way native tools print them: an address, or `name (place)`."""

import re

from devheap.model.frames import CallFrame, CodeType, synthetic

_POSITION = re.compile(r":(-?\d{1,9})(?::(\d{1,9}))?$")
_LIKE_A_FILE = re.compile(r"/|\.\w|^<|^\w+:\w")
_BARE_ADDRESS = re.compile(r"(.*\+)?0x[0-9a-f]+")
_JEPROF_ADDRESS = re.compile(r"<[0-9a-f]{8,16}>$")


def native_frame(
    name: str, url: str = "", line: int = 0, column: int = 0, inlined: bool = False
) -> CallFrame:
    code_type = CodeType.INLINED if inlined else CodeType.NATIVE
    return CallFrame(name, url, max(line, 0) or None, max(column, 0) or None, "", code_type)


def address_frame(offset: int, module: str = "") -> CallFrame:
    """`module+0xoffset`, or the bare address where the module is unknown."""
    name = module.replace("\\", "/").rpartition("/")[2]
    return native_frame(f"{name}+{offset:#x}" if name else f"{offset:#x}", module)


def is_bare_address(frame: CallFrame) -> bool:
    """Whether the frame is machine code for which no name was found."""
    return bool(frame.address and _BARE_ADDRESS.fullmatch(frame.function_name))


def without_address(name: str) -> str:
    """jeprof and gperftools' pprof add `<address>` to names."""
    return _JEPROF_ADDRESS.sub("", name) or name


def parse_frame(text: str) -> CallFrame:
    """`name (file:line)`, `name (file)` or `name`. C++ names hold brackets, so work backwards."""
    if text.endswith(")") and (start := _last_bracket(text)) > 0 and text[start - 1] == " ":
        name, place = text[: start - 1], text[start + 1 : -1]
        if found := _POSITION.search(place):
            return native_frame(name, place[: found.start()], int(found[1]), int(found[2] or 0))
        if place.startswith(("in ", "within ")):
            return native_frame(name, place.partition(" ")[2])
        if _LIKE_A_FILE.search(place) and "," not in place:
            return native_frame(name, place)
    return native_frame(text)


def _last_bracket(text: str) -> int:
    """Where the bracket that closes `text` opens, or -1. Paths can hold brackets too."""
    opening = closing = len(text) - 1
    while True:
        opening = text.rfind("(", 0, opening)
        closing = text.rfind(")", 0, closing)
        if opening < 0 or closing < opening:
            return opening


def valgrind_frame(text: str) -> CallFrame:
    """`0xADDRESS: name (place)`, as massif and DHAT write it."""
    address, _, rest = text.partition(": ")
    if not address.startswith("0x"):
        return synthetic(f"({text.strip('[]')})")
    frame = parse_frame(rest)
    if frame.function_name not in ("", "???"):
        return frame
    # Valgrind does not say where a module was loaded, so the offset is the whole address.
    return address_frame(int(address, 16), "" if frame.url == "???" else frame.url)
