"""Reads a `.heapprofile` piece by piece, if it is laid out as V8 writes it.

A parsed tree takes seven times the room of its text. Any other layout, and any fault, is left to
the JSON parser, which can say what is wrong.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from devheap._native import core
from devheap.errors import InvalidProfile
from devheap.formats.devtools.call_frames import from_wire
from devheap.formats.devtools.deep_json import MAX_NESTING
from devheap.formats.devtools.encoding import loads, loads_leniently
from devheap.model.builder import ProfileBuilder
from devheap.model.profile import Profile


def _spaced(pattern: bytes) -> re.Pattern[bytes]:
    """A space in `pattern` stands for any white space that JSON allows."""
    return re.compile(pattern.replace(b" ", rb"[\x20\t\r\n]*+"))


START = _spaced(rb'(?:\xef\xbb\xbf)? \{ "head" : ')
_NODE = _spaced(
    rb'\{ "callFrame" : (?P<frame>\{(?:[^{}"]++|"(?:[^"\\]++|\\.)*+")*+\}) ,'
    rb' "selfSize" : (?P<size>0|[1-9]\d{0,18}) ,(?: "id" : \d+ ,)? "children" : \['
    rb"(?P<ends>(?: \] \})*+) (?P<comma>,?) "
)
_OWN_KEY = b',"devheap":{"version":'
_STACKS = b',"stacks":[['
_LOOKAHEAD = 2**18


def read_own_key(chunks: Iterator[bytes], until: bytes = b"") -> Any:
    """We write it last, so the tree need not be parsed. None if it is not there.

    With `until`, only the items before that text.
    """
    text = b""
    for chunk in chunks:
        text = text[-len(_OWN_KEY) :] + chunk
        if (start := text.find(_OWN_KEY)) >= 0:
            text = b"".join([b"{", text[start + 1 :], *islice(chunks, 1 if until else None)])
            with suppress(InvalidProfile):
                return _parse_key(text.partition(until)[0] + b"}}" if until else text)
            break
    return None


def _parse_key(text: bytes) -> Any:
    """The stacks are half of the work, so C parses them into tuples that share their numbers."""
    start = text.find(_STACKS) + len(_STACKS) - 2
    if start > len(_STACKS) and (end := text.find(b"]]", start) + 1):
        key = loads(text[: start + 1] + text[end:])["devheap"]
        if isinstance(key, dict) and key.get("stacks") == [] and type(key.get("frames")) is list:
            found = core.parse_stacks(text, start, list(range(len(key["frames"]))))
            if found and found[1] == end:
                return key | {"stacks": found[0]}
    return loads(text)["devheap"]


def read_tree(chunks: Iterator[bytes]) -> Profile | None:
    with suppress(InvalidProfile):
        return _read_tree(chunks)
    return None


def _read_tree(chunks: Iterator[bytes]) -> Profile | None:
    if not (start := START.match(text := next(chunks, b""))):
        return None
    builder = ProfileBuilder()
    numbers: dict[bytes, int] = {}
    stack: list[int] = []
    at = start.end()
    while len(stack) < MAX_NESTING // 2 - 1:
        while len(text) - at < _LOOKAHEAD and (chunk := next(chunks, None)) is not None:
            text, at = text[at:] + chunk, 0
        if not (node := _NODE.match(text, at)):
            return None
        (frame, size, ends, comma), at = node.groups(), node.end()
        if not stack:
            loads_leniently(frame)
        elif frame not in numbers:
            numbers[frame] = builder.frame(from_wire(loads_leniently(frame)))
        stack.append(numbers[frame] if stack else -1)
        if size != b"0":
            builder.add(stack[1:], int(size))
        if (depth := len(stack) - ends.count(b"]")) == 0:
            rest = loads_leniently(b"".join([b'{"head":0', comma, text[at:], *chunks]))
            return builder.build() if rest["head"] == 0 and "devheap" not in rest else None
        if depth < 0 or bool(ends) != bool(comma):
            return None
        del stack[depth:]
    return None
