"""memray's capture files. The format is private, so memray itself reads them, in a child process.

Its reader is native code that prints to standard error, and that a damaged file can crash.
"""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from devheap.errors import Error, InvalidProfile
from devheap.formats.devtools.encoding import loads
from devheap.formats.source import STOPS_EARLY, Source
from devheap.formats.support.symbols import native_frame
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import NO_PYTHON_FRAME, CallFrame
from devheap.model.profile import MEMORY_KIND, Profile, make_labels
from devheap.model.run import RunInfo

_LZ4 = b"\x04\x22\x4d\x18"
_CHILD = Path(__file__).parent / "support" / "memray_child.py"


def detect(source: Source) -> bool:
    return source.head.startswith((b"memray\0", _LZ4))


def read(source: Source) -> Profile:
    if find_spec("memray") is None:
        raise Error("reading memray's files needs memray: pip install 'devheap[memray]'")
    with source.as_file() as path:
        command = [sys.executable, "-P", str(_CHILD), path]
        command += ["--native"] * source.wants_native_frames
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"it crashed with signal {-child.returncode}" if child.returncode < 0 else said
        raise InvalidProfile(
            f"memray cannot read it ({cause:.200}); it is damaged, or from another memray version"
        )
    capture = loads(child.stdout)
    views = capture["views"]
    builder = ProfileBuilder(views, counted=True)
    frames = [
        builder.frame(
            native_frame(name, file, line) if is_c else CallFrame(name, file, max(line, 0) or None)
        )
        for name, file, line, is_c in capture["frames"]
    ]
    for view, records in views.items():
        in_view = [name == view for name in views]
        for stack, size, count, kind in records:
            indexes = [frames[frame] for frame in reversed(stack)]
            numbers = [number * is_in for number in (size, count) for is_in in in_view]
            labels = make_labels({MEMORY_KIND: kind}) if kind else ()
            builder.add(indexes or [builder.frame(NO_PYTHON_FRAME)], *numbers, labels=labels)
    # memray reads up to the first record that makes no sense, and only logs that it stopped.
    is_whole = capture["ended"] and b"Memray ERROR" not in child.stderr
    profile = builder.build(notes=[] if is_whole else [STOPS_EARLY])
    profile.run = RunInfo(pid=abs(capture["pid"]))
    if source.wants_native_frames and not capture["native"]:
        profile.notes.append("it has no C frames; record with `memray run --native`")
    return profile
