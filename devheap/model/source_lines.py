"""The text of the user's own lines, kept in a profile so that it outlasts edits to the files."""

import linecache
import os
import re
import zlib
from dataclasses import replace
from difflib import SequenceMatcher

from devheap.model.frames import CallFrame
from devheap.model.ownership import ownership_of
from devheap.model.profile import Profile

_STRING_OR_COMMENT = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1?|\s*#.*""")
_CHECKSUM = "checksum"
_LONGEST = 200
_LARGEST_FILE = 2**22
_CLOCK_SLACK_NS = 20 * 10**6
_LEAST_LIKENESS = 0.6
_MOST_COMPARISONS = 400


def without_strings(line: str) -> str:
    """Nor comments. A profile may be shared, and either may hold a password."""
    return _STRING_OR_COMMENT.sub(
        lambda found: '"..."' if found[1] else "", line.strip()[:_LONGEST]
    )


def with_source_lines(profile: Profile) -> Profile:
    """Only from Python files that have not changed since the run began."""
    ownership, wanted = ownership_of(profile.run), dict[str, set[int]]()
    for frame, is_own in zip(profile.frames, ownership.own_frames(profile.frames), strict=True):
        if is_own and frame.line and frame.url.endswith(".py"):
            wanted.setdefault(frame.url, set()).add(frame.line)
    lines = {
        file: {
            str(line): without_strings(linecache.getline(file, line)) for line in sorted(numbers)
        }
        for file, numbers in wanted.items()
        if _is_unchanged(file, profile.start_ns or 0)
    }
    for file, texts in lines.items():
        whole = "".join(linecache.getlines(file)).encode(errors="replace")
        texts[_CHECKSUM] = f"{zlib.crc32(whole):08x}"
    return replace(profile, run=replace(profile.run, source_lines=lines))


def _is_unchanged(file: str, since_ns: int) -> bool:
    status = os.stat(file) if os.path.isfile(file) else None
    is_old = status and status.st_mtime_ns <= since_ns + _CLOCK_SLACK_NS
    return bool(status and is_old and status.st_size <= _LARGEST_FILE)


def renumbered_as(old: Profile, new: Profile) -> Profile:
    """`old` with each line at the number that it has in `new`. A line that an edit removed gets
    its old number negated, so that it matches nothing."""
    moves: dict[tuple[str, str, int | None], int] = {}
    for file, before in old.run.source_lines.items():
        after = new.run.source_lines.get(file, before)
        if after.get(_CHECKSUM) == before.get(_CHECKSUM):
            continue
        old_lines, new_lines = (_by_function(each, file) for each in (old, new))
        for function, lines in old_lines.items():
            pairs = _matched(lines, new_lines.get(function, []))
            moves |= {(function, file, line): pairs.get(line, -line) for line, _ in lines}
    frames = [frame._replace(line=moves.get(frame[:3], frame.line)) for frame in old.frames]
    return replace(old, frames=frames) if moves else old


def _by_function(profile: Profile, file: str) -> dict[str, list[tuple[int, str]]]:
    texts, found = profile.run.source_lines[file], dict[str, list[tuple[int, str]]]()
    frames: set[CallFrame] = {CallFrame(*f[:3]) for f in profile.frames if f.url == file and f.line}
    for frame in sorted(frames, key=lambda each: each.line or 0):
        if frame.line and str(frame.line) in texts:
            found.setdefault(frame.function_name, []).append((frame.line, texts[str(frame.line)]))
    return found


def _matched(old: list[tuple[int, str]], new: list[tuple[int, str]]) -> dict[int, int]:
    """Equal lines in their order, then those that changed places, then those that were edited."""
    matcher = SequenceMatcher(None, [text for _, text in old], [text for _, text in new], False)
    pairs = {
        old[first + at][0]: new[second + at][0]
        for first, second, size in matcher.get_matching_blocks()
        for at in range(size)
    }
    gone, taken = [each for each in old if each[0] not in pairs], set(pairs.values())
    come = [each for each in new if each[0] not in taken]
    compares = len(gone) * len(come) <= _MOST_COMPARISONS
    likenesses = (
        (1 if one == other else SequenceMatcher(None, one, other).ratio(), line, new_line)
        for line, one in gone
        for new_line, other in come
        if compares or one == other
    )
    for likeness, line, new_line in sorted(likenesses, reverse=True):
        if likeness >= _LEAST_LIKENESS and line not in pairs and new_line not in taken:
            taken.add(pairs.setdefault(line, new_line))
    return pairs
