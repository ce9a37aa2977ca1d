"""pprof's protobuf: samples with a value for each sample type, and locations listed leaf first."""

import re
from typing import BinaryIO

from devheap.formats.source import Source
from devheap.model.profile import Profile

# The first byte of each of Profile's fields. There is no magic number.
_TAGS = b"\x0a\x12\x1a\x22\x2a\x32\x38\x40\x48\x50\x5a\x60\x68\x6a\x70\x7a"


def detect(source: Source) -> bool:
    return source.head[0] in _TAGS and bool(re.search(rb"[\x00-\x08]", source.head[:256]))


def read(source: Source) -> Profile:
    # Not imported above, since detection must not load protobuf.
    from devheap.formats.support.pprof_reader import read_pprof

    return read_pprof(source)


def write(profile: Profile, view: str, stream: BinaryIO, keep_all: bool) -> list[str]:
    from devheap.formats.support.pprof_writer import write_pprof

    write_pprof(profile, view, stream)
    return []
