"""Parses JSON of any depth without touching the recursion limit, which all threads share.

The text is cut into shallow pieces. Each is parsed alone, with `NaN` standing for those inside it.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from devheap.errors import InvalidProfile

MAX_NESTING = 9000
"""Arrays and objects inside each other. A level of a call tree takes two."""

_PIECE_DEPTH = 64
_HOLE = "NaN"
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]|NaN|Infinity', re.DOTALL)


@dataclass
class _Piece:
    starts: list[int]
    ends: list[int] = field(default_factory=list)
    """With `starts`: the stretches of the text that are this piece's own."""
    inner: list[Any] = field(default_factory=list)
    """The values that lie between those stretches."""

    def parse(self, text: str, end: int) -> Any:
        spans = list(zip(self.starts, [*self.ends, end], strict=True))
        inner = iter(self.inner)
        try:
            own = _HOLE.join(text[start:stop] for start, stop in spans)
            return json.loads(own, parse_constant=lambda _: next(inner))
        except json.JSONDecodeError as error:
            position = error.pos
            for start, stop in spans:
                if position <= stop - start:
                    break
                position = max(0, position - (stop - start) - len(_HOLE))
            raise json.JSONDecodeError(error.msg, text, start + position) from None


def parse(text: str) -> Any:
    """As `json.loads`, but strict about `NaN`."""
    pieces = [_Piece([0])]
    depth = 0
    for token in _TOKEN.finditer(text):
        first = text[token.start()]
        if first in "[{":
            depth += 1
            if depth > MAX_NESTING:
                raise InvalidProfile(f"its JSON nests more than {MAX_NESTING:,} deep, our limit")
            if depth % _PIECE_DEPTH == 0:
                pieces[-1].ends.append(token.start())
                pieces.append(_Piece([token.start()]))
        elif first in "]}":
            if depth == 0:
                break
            if depth % _PIECE_DEPTH == 0:
                value = pieces.pop().parse(text, token.end())
                pieces[-1].inner.append(value)
                pieces[-1].starts.append(token.end())
            depth -= 1
        elif first != '"':
            raise ValueError(f"{token[0]} is not a JSON number")
    # If more than one piece is left, the last was never closed, and parsing it says so.
    return pieces[-1].parse(text, len(text))
