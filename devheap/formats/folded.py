"""Folded stacks, the input of flame graph tools: `outer;inner 123` on each line, with no unit."""

import re
from collections import Counter
from functools import cache
from typing import BinaryIO

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.formats.support import unitless
from devheap.formats.support.symbols import parse_frame, without_address
from devheap.model.frames import CallFrame, valid_text
from devheap.model.profile import Profile, Stack

_NUMBER = re.compile(r"-?\d{1,19}(\.\d*)?([eE][-+]?\d{1,2})?")
_UNSAFE = dict.fromkeys([*range(32), 127], " ") | {ord(";"): ","}


def _split(line: str) -> tuple[str, str] | None:
    """The stack and its number, from the right, since names hold spaces."""
    *stack, number = line.rsplit(None, 1) or [""]
    if _NUMBER.fullmatch(number) and (stack or line[0].isspace()):
        return "".join(stack), number
    return None


def _is_comment(line: str) -> bool:
    # JavaScript's private methods begin with `#` too.
    return line.startswith("#") and (line.lstrip("#")[:1].isspace() or not _split(line))


def detect(source: Source) -> bool:
    if b"\0" in source.head:
        return False
    text = source.head.decode("utf-8-sig", errors="replace")
    lines = [line for line in map(str.strip, text.splitlines()) if line and not _is_comment(line)]
    if len(lines) == 1 and len(text) > 60_000:  # Its number lies past what we can see.
        return text.count(";") > 100
    return 2 * sum(bool(_split(line)) for line in lines[:20]) >= len(lines[:20]) > 0


def read(source: Source) -> Profile:
    builder = unitless.builder_for(source)
    frame = cache(lambda text: builder.frame(parse_frame(without_address(text.strip()))))
    lines = two_columns = 0
    for line in source.lines():
        if _is_comment(line.lstrip()):
            continue
        if not (parts := _split(line)):
            raise InvalidProfile(
                f"{line[-40:]!r} does not end in a number, as `outer;inner 123` does; "
                "put `# ` before a title, or copy a cut-off file again"
            )
        stack, number = parts
        value = int(number) if number.lstrip("-").isdecimal() else float(number)
        builder.add(map(frame, filter(None, stack.split(";"))), value)
        lines += 1
        two_columns += stack.rpartition(" ")[2].isdecimal()
    notes = list(unitless.notes_for(source))
    if two_columns == lines > 1:
        notes.append(
            "every line ends in two numbers; the last is the value, the first part of the name"
        )
    return unitless.scaled(builder.build(notes=notes), source.microseconds_per_count)


def _label(frame: CallFrame) -> str:
    place = f"{frame.url}:{frame.line}" if frame.line else frame.url
    name = frame.function_name.strip() or "(anonymous)"
    label = valid_text(f"{name} ({place})" if frame.url else name).translate(_UNSAFE)
    return f"'{label}'" if _is_comment(f"{label} 1") else label


def write(profile: Profile, view: str, stream: BinaryIO, keep_all: bool) -> list[str]:
    labels = [_label(frame).encode() for frame in profile.frames]
    totals: Counter[Stack] = Counter()
    for stack, value in zip(profile.stacks, profile.views[view].values, strict=True):
        totals[stack] += value
    stream.writelines(
        b"%b %d\n" % (b";".join(map(labels.__getitem__, stack)), value)
        for stack, value in totals.items()
        if value
    )
    if not any(totals.values()):
        stream.write(b"(empty) 0\n")  # A file of no bytes would pass for a failed write.
    if profile.unit == "bytes":
        return []
    return ["the counts are microseconds; read them back with --unit 1us"]
