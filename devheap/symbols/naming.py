"""Replaces `library+offset` in a profile with functions, files and lines, where it can be sure."""

import os
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from devheap.model.frames import CallFrame, Mapping
from devheap.model.notes import Note
from devheap.model.profile import MAX_DEPTH, Profile
from devheap.symbols import binutils
from devheap.symbols.binutils import DebugLine

_NO_TOOLS = Note("symbols", "native frames have no names, because binutils is not installed")


def name_native_frames(profile: Profile) -> None:
    offsets: dict[Mapping, set[int]] = defaultdict(set)
    for frame in profile.frames:
        if frame.mapping:
            offsets[frame.mapping].add(frame.address - frame.mapping.start)
    if not offsets:
        return
    if not all(map(shutil.which, binutils.TOOLS)):
        profile.notes.append(_NO_TOOLS)
        return

    def look_up(library: Mapping) -> dict[int, list[DebugLine]] | None:
        is_same = _is_same_file(library, profile.start_ns)
        return binutils.sources_at(library.path, offsets[library]) if is_same else None

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        sources = dict(zip(offsets, pool.map(look_up, offsets), strict=True))
    if gone := sorted({os.path.basename(each.path) for each in sources if sources[each] is None}):
        names = ", ".join(gone[:3]) + (f" and {len(gone) - 3} more" if gone[3:] else "")
        text = f"frames in {names} have no names: the file is gone, or is no longer the same"
        profile.notes.append(Note("symbols", text))
    _replace_frames(profile, sources)


def _is_same_file(library: Mapping, start_ns: int | None) -> bool:
    """Without a build id, we trust only a file that has not changed since the recording began."""
    if not os.path.isabs(library.path) or not os.path.isfile(library.path):
        return False
    if library.build_id:
        return binutils.build_id(library.path)[:40] == library.build_id
    return os.stat(library.path).st_ctime_ns < (start_ns or 0)


def _replace_frames(
    profile: Profile, sources: dict[Mapping, dict[int, list[DebugLine]] | None]
) -> None:
    numbers: dict[CallFrame, int] = {}
    replacements = []
    for frame in profile.frames:
        library = frame.mapping
        found = library and (sources[library] or {}).get(frame.address - library.start)
        named = [
            frame._replace(function_name=each.function, url=each.file or frame.url, line=each.line)
            for each in found or ()
        ]
        replacements.append([numbers.setdefault(each, len(numbers)) for each in named or [frame]])
    profile.frames = list(numbers)
    profile.stacks = [
        tuple(number for old in stack for number in replacements[old])[-MAX_DEPTH:]
        for stack in profile.stacks
    ]
