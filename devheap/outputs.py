"""Writes a profile in any format. Saving a `.heapprofile` loads neither pydantic nor protobuf."""

import os
from dataclasses import replace
from typing import BinaryIO

from devheap.errors import Error, UsageError
from devheap.files import StrPath, whole_file
from devheap.formats.registry import FORMATS, Format
from devheap.model.combining import without_negatives
from devheap.model.cpu_profile import CpuProfile
from devheap.model.cpu_totals import totals_of
from devheap.model.profile import UNLABELLED, PprofSource, Profile, View
from devheap.model.sampling_info import SamplingInfo

_HTML = Format(
    "html", (".html", ".htm"), home="devheap.render.html.converting", keeps_negatives=True
)
WRITABLE = {format.name: format for format in (*FORMATS, _HTML) if format.extensions}
_SNAPSHOT_ENDINGS = (".heapsnapshot", ".heaptimeline")


def save(
    info: SamplingInfo | CpuProfile | Profile,
    path: StrPath,
    *,
    view: str | None = None,
    format: str | None = None,
    keep_all: bool = False,
) -> list[str]:
    """Write a profile, whole or not at all, in the format that `path`'s extension names.

    Returns notes on anything that the file leaves out or folds. `keep_all` shows DevTools every
    frame of a `.heapprofile`, however slowly it then loads.
    """
    chosen = output_format(path, format)
    if isinstance(info, SamplingInfo):
        profile, view = info.profile, view or info.view or None
    elif isinstance(info, Profile):
        profile = info
    elif isinstance(info, CpuProfile):
        profile = totals_of(info)
    else:
        raise UsageError(f"cannot save a {type(info).__name__}; pass what `.profile()` returns")
    with whole_file(path) as stream:
        return write_profile(profile, view, chosen, stream, keep_all) + _name_notes(path, chosen)


def _name_notes(path: StrPath, format: Format) -> list[str]:
    """Tools go by the ending, so a file under another format's name will not load."""
    name = os.fspath(path).lower()
    known = [*_SNAPSHOT_ENDINGS, *(end for each in WRITABLE.values() for end in each.extensions)]
    if name.endswith(format.extensions) or not name.endswith(tuple(known)):
        return []
    return [
        f"{os.fspath(path)} holds {format.name} data under another format's name, so other tools "
        f"will refuse it; end the name in {format.extensions[0]}"
    ]


def output_format(path: StrPath, name: str | None = None) -> Format:
    """The format called `name`, or else the one that `path` ends in."""
    if name is not None:
        if name not in WRITABLE:
            raise UsageError(f"cannot write {name!r}; choose from {', '.join(WRITABLE)}")
        return WRITABLE[name]
    for format in WRITABLE.values():
        if os.fspath(path).lower().endswith(format.extensions):
            return format
    endings = ", ".join(format.extensions[0] for format in WRITABLE.values())
    raise UsageError(f"{os.fspath(path)}: its name does not tell the format; end it in {endings}")


def write_profile(
    profile: Profile, view: str | None, format: Format, stream: BinaryIO, keep_all: bool = False
) -> list[str]:
    if format.only_unit not in (None, profile.unit):
        what, ending = ("memory", "heap") if profile.unit == "bytes" else ("time", "cpu")
        raise Error(
            f"this profile measures {what}, which a .{format.name} cannot hold; "
            f"write a .{ending}profile"
        )
    chosen = profile.choose_view(view)
    if view and chosen == UNLABELLED and profile.unit == "bytes":
        # The user has said what the numbers are, which pprof's sample types need to know.
        profile, chosen = replace(profile, views={view: profile.views[chosen]}, pprof=None), view
    elif profile.pprof and chosen != profile.choose_view():
        profile = replace(profile, pprof=_showing(profile.pprof, profile.views[chosen]))
    notes: list[str] = []
    if not format.keeps_negatives:
        profile, notes = without_negatives(profile, chosen, format.name)
    return [*notes, *format.module.write(profile, chosen, stream, keep_all)]


def _showing(source: PprofSource, view: View) -> PprofSource:
    names = (column.name for column in source.columns if column.values == view.values)
    return source._replace(default=next(names, source.default))
