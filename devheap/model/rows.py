"""A profile as a table: the heaviest lines, functions or files."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from devheap.model.frames import CallFrame, CodeType
from devheap.model.profile import Profile, Stack

Grouping = Literal["line", "function", "file"]
_Key = tuple[str, str, int]

_KEYS: dict[str, Callable[[CallFrame], _Key]] = {
    "line": lambda frame: (frame.function_name, frame.url, frame.line or 0),
    # Only its line tells one unnamed function from another.
    "function": lambda frame: (
        frame.function_name,
        frame.url,
        0 if frame.function_name else frame.line or 0,
    ),
    "file": lambda frame: ("", frame.url, 0),
}
GROUPINGS = tuple(_KEYS)

# For files that do not say where the profiled program's libraries were.
_USUAL_LIBRARY = re.compile(r"[/\\](site-packages|dist-packages|node_modules|lib/python3[.\dt]*)\b")


class Row(NamedTuple):
    """What is unknown, or merged away by the grouping, is None."""

    function: str | None
    file: str | None
    line: int | None
    self: int
    total: int
    """With everything it called; recursion counts once."""
    caller: CallFrame | None = None
    """For a row in a library: the nearest line of the user's own behind most of `self`.

    Where there is none and the row has no source to read, the nearest line that has.
    """


def heaviest_rows(
    profile: Profile, view: str | None = None, by: Grouping = "line", limit: int | None = None
) -> list[Row]:
    """The first `limit` rows, or all, by the size of `self` whatever its sign."""
    values = profile.views[profile.choose_view(view)].values
    weighted = [pair for pair in zip(profile.stacks, values, strict=True) if pair[1]]
    numbers: dict[_Key, int] = {}
    row_of = [numbers.setdefault(key, len(numbers)) for key in map(_KEYS[by], profile.frames)]
    keys = list(numbers)

    own = [0] * len(keys)
    for stack, value in weighted:
        own[row_of[stack[-1]]] += value
    # Totals are the costly part, so find them only for rows that can make the table.
    floor = sorted(map(abs, own))[-limit] if limit and limit < len(own) else 0
    wanted = {frame for frame, row in enumerate(row_of) if abs(own[row]) >= floor}
    totals = [0] * len(keys)
    for stack, value in weighted:
        for row in {row_of[frame] for frame in wanted.intersection(stack)}:
            totals[row] += value

    shown = [row for row in {row_of[frame] for frame in wanted} if own[row] or totals[row]]
    shown.sort(key=lambda row: (-abs(own[row]), -abs(totals[row]), keys[row]))
    callers = _own_callers(profile, weighted, row_of)
    rows = []
    for row in shown[: limit or None]:
        function, file, line = keys[row]
        place = (function or None, file or None, line or None)
        rows.append(Row(*place, own[row], totals[row], callers.get(row)))
    return rows


def is_library(url: str, library_paths: Iterable[str] = ()) -> bool:
    """Whether a file belongs to the standard library or an installed package."""
    if url.startswith(("<frozen ", "node:")):
        return True
    folders = tuple(os.path.join(path, "") for path in library_paths)
    return url.startswith(folders) if folders else bool(_USUAL_LIBRARY.search(url))


def _own_callers(
    profile: Profile, weighted: list[tuple[Stack, int]], row_of: list[int]
) -> dict[int, CallFrame]:
    paths = profile.facts.get("library_paths") or ()
    libraries = {url for url in {frame.url for frame in profile.frames} if is_library(url, paths)}
    # `<string>` is the program under `-c`; otherwise it is code that a library generated.
    if not any(profile.frames[stack[0]].url == "<string>" for stack, _ in weighted):
        libraries.add("<string>")
    is_foreign = [frame.url in libraries for frame in profile.frames]
    is_own = [
        bool(frame.url) and not foreign and frame.code_type != CodeType.SYNTHETIC
        for frame, foreign in zip(profile.frames, is_foreign, strict=True)
    ]
    has_source = [frame.url[:1] not in "<" for frame in profile.frames]
    shares: Counter[tuple[int, int]] = Counter()
    for stack, value in weighted:
        if is_foreign[stack[-1]]:
            caller = next(filter(is_own.__getitem__, reversed(stack)), None)
            if caller is None and not has_source[stack[-1]]:
                caller = next(filter(has_source.__getitem__, reversed(stack)), None)
            if caller is not None:
                shares[row_of[stack[-1]], caller] += abs(value)
    return {row: profile.frames[caller] for (row, caller), _ in reversed(shares.most_common())}
