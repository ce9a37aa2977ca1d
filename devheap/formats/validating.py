"""Checks a DevTools file, or its parsed JSON, against its format's rules."""

import os
import shlex
from contextlib import suppress
from itertools import islice
from typing import Any

from devheap.errors import InvalidProfile
from devheap.formats import recording
from devheap.formats.devtools.kinds import KINDS, kind, kind_of
from devheap.formats.devtools.snapshot_reader import parse_snapshot
from devheap.formats.object_graphs import MAX_SNAPSHOT_SIZE
from devheap.formats.registry import FORMATS
from devheap.formats.source import Progress, Source, display_name, open_source

MAX_FAULTS = 20


def validate(profile: Any) -> None:
    """Raise InvalidProfile, naming the first fault, unless a path or parsed JSON is valid."""
    _, faults = find_faults(profile)
    if faults:
        more = f"{len(faults) - 1}{'+' if len(faults) == MAX_FAULTS else ''}"
        raise InvalidProfile(faults[0] + (f" (and {more} more)" if faults[1:] else ""))


def find_faults(profile: Any, progress: Progress | None = None) -> tuple[str, list[str]]:
    """The kind of file and its first faults. Raises InvalidProfile if it is of no kind."""
    if not isinstance(profile, str | os.PathLike):
        return _check(profile)
    with open_source(profile, progress) as source:
        if not kind_of(document := _parse(source)):
            _explain_foreign(source, os.fspath(profile))
        name, faults = _check(document)
    return name, [f"{display_name(profile)}: {fault}" for fault in faults]


def _parse(source: Source) -> Any:
    """A snapshot is read piece by piece. If that fails, the JSON parser gives the exact place."""
    if source.is_snapshot:
        with suppress(InvalidProfile):
            document = parse_snapshot(source.chunks(MAX_SNAPSHOT_SIZE), strict=True)
            if kind_of(document) == "heapsnapshot":
                return document
    return source.exact_json()


def _check(document: Any) -> tuple[str, list[str]]:
    if (name := kind_of(document)) is None:
        raise InvalidProfile(f"$: this is not a DevTools file ({', '.join(KINDS)})")
    return name, list(map(str, islice(kind(name).faults(document), MAX_FAULTS)))


def _explain_foreign(source: Source, path: str) -> None:
    quoted = shlex.quote(path)
    if recording.detect(source):
        raise InvalidProfile(f"this is an unfinished recording; {recording.how_to_finish(path)}")
    for format in FORMATS:
        if format.module.detect(source):
            raise InvalidProfile(
                f"this is {format.name} data, not a DevTools file; "
                f"`devheap convert {quoted} -o OUT` makes one"
            )
    source.raise_if_cut_off()
