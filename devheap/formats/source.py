"""An input file as readers see it: unpacked, within limits, as bytes, lines or JSON."""

import io
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import accumulate
from typing import IO, Any

from devheap.errors import Error, InvalidProfile
from devheap.files import StrPath
from devheap.formats.devtools.encoding import loads, loads_leniently
from devheap.units import format_size

MAX_SIZE = 2**30
"""Unpacked bytes of a file."""
MAX_LOG_SIZE = 2**36
"""Unpacked bytes of an event log, which is never in memory as a whole."""
MAX_LINE = 2**24

STOPS_EARLY = "the recording stops early, as after a kill; live is where it stops"

_ZSTD_STEP = 2**8
"""Small steps bound what one call can expand to."""
_CHUNK = 2**18
_HEAD = 2**16
_PIPE_IN_MEMORY = 2**25
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"

Progress = Callable[[int, int | None], None]
"""Told the bytes read so far, and the file's size if it has one."""


class CutOff(InvalidProfile):
    """A compressed stream ends early. All that came before has been handed out."""


class Source:
    """`head` is for detection. `kept` is `stream` if that can seek, and else room for a copy."""

    def __init__(
        self, stream: IO[bytes], kept: IO[bytes], path: str | None, progress: Progress | None
    ) -> None:
        self.place = ""
        """Where the reader is, for error messages."""
        self.line_number = 0
        self.ends_mid_line = False
        self.unit_was_given = False
        self.wants_native_frames = False
        self.microseconds_per_count: float | None = None
        """What the user said of numbers that have no unit; None means bytes."""
        self._size = os.path.getsize(path) if path else None
        self._stream, self._kept, self._progress = stream, kept, progress
        self._pending: InvalidProfile | None = None
        self._layers: list[bool] = []
        """For each compression, outermost first, whether it is gzip."""
        self.head = self._take_head()
        # Twice, since a server may compress what was compressed already.
        while self.head.startswith((_GZIP, _ZSTD)) and len(self._layers) < 2:
            self._layers.append(self.head.startswith(_GZIP))
            self.head = self._take_head()
        self.plain_path = None if self._layers else path

    def _read(self, progress: Progress | None) -> Iterator[bytes]:
        done = 0
        while True:
            self._kept.seek(done)
            chunk = self._kept.read(_CHUNK)
            if not chunk and self._kept is not self._stream:
                self._kept.write(chunk := self._stream.read(_CHUNK))
            if not chunk:
                return
            yield chunk
            done += len(chunk)
            if progress:
                progress(done, self._size)

    def _content(self, progress: Progress | None = None) -> Iterator[bytes]:
        chunks = self._read(progress)
        for is_gzip in self._layers:
            chunks = _unpack(chunks, is_gzip)
        return chunks

    def _take_head(self) -> bytes:
        head = b""
        try:
            for chunk in self._content():
                if len(head := head + chunk) >= _HEAD:
                    break
        except CutOff as error:
            self._pending = error
        return head

    def _check_size(self, limit: int) -> None:
        """Unpacking twice is cheap beside parsing, so what is too large is refused unparsed."""
        size = self._size or 0
        if not self.plain_path:
            size = 0
            with suppress(CutOff):
                for size in accumulate(map(len, self._content(self._progress))):
                    if size > limit:
                        break
        if size > limit:
            raise InvalidProfile(f"it holds more than {format_size(limit)}, our limit")

    @property
    def is_plain_file(self) -> bool:
        return self.plain_path is not None

    def raise_if_cut_off(self) -> None:
        if self._pending:
            raise self._pending

    def chunks(self, limit: int = MAX_SIZE) -> Iterator[bytes]:
        if "data" in vars(self):  # Detection had to look at all of it.
            yield from (self.data[at : at + _CHUNK] for at in range(0, len(self.data), _CHUNK))
            return
        self._check_size(limit)
        yield from self._content(self._progress)

    @cached_property
    def data(self) -> bytes:
        whole = io.BytesIO()
        whole.writelines(self.chunks())
        return whole.getvalue()

    @contextmanager
    def as_file(self) -> Iterator[str]:
        """The path of a plain file with the content, for readers that map or seek."""
        if self.plain_path:
            yield self.plain_path
            return
        with tempfile.NamedTemporaryFile(prefix="devheap-") as copy:
            copy.writelines(self.chunks(MAX_LOG_SIZE))
            copy.flush()
            yield copy.name

    @cached_property
    def head_lines(self) -> list[str]:
        """The first lines, stripped, without the blank ones and the comments."""
        text = self.head[:_HEAD].decode("utf-8-sig", errors="replace")
        lines = map(str.strip, text.replace("\r", "\n").split("\n"))
        return [line for line in lines if line and not line.startswith("#")]

    @property
    def is_json(self) -> bool:
        """Whether the content begins as JSON does."""
        start = b"".join(self.head[:4096].removeprefix(b"\xef\xbb\xbf").split())
        return start.startswith((b'{"', b"{}", b"[{", b"[]", b"[[")) or start in (b"{", b"[")

    @property
    def is_snapshot(self) -> bool:
        """Whether it begins as a snapshot does, which spares parsing it whole to find out."""
        start = b"".join(self.head[:64].removeprefix(b"\xef\xbb\xbf").split())
        return start.startswith(b'{"snapshot":')

    @cached_property
    def json(self) -> Any:
        """The document as readers want it, with `1.0` read as 1; None if this is not JSON."""
        return loads_leniently(self.data) if self.is_json else None

    def exact_json(self) -> Any:
        return loads(self.data) if self.is_json else None

    def json_has(self, *keys: str) -> bool:
        return isinstance(self.json, dict) and all(key in self.json for key in keys)

    def text_batches(self, limit: int = MAX_SIZE) -> Iterator[bytes]:
        """Whole lines, many at a time. An unended last line comes alone, after `ends_mid_line`."""
        rest = b""
        for index, chunk in enumerate(self.chunks(limit)):
            text = rest + (chunk if index else chunk.removeprefix(b"\xef\xbb\xbf"))
            # A final CR waits, in case its LF is in the next chunk.
            end = (text.rfind(b"\n") + 1) or (text.rfind(b"\r", 0, -1) + 1)
            rest = text[end:]
            if len(rest) > MAX_LINE:
                raise InvalidProfile(f"a line is longer than {format_size(MAX_LINE)}, our limit")
            yield text[:end]
        if rest:
            self.ends_mid_line = not rest.endswith(b"\r")
            yield rest

    def lines(self) -> Iterator[str]:
        """The lines that are not blank, without trailing space. Keeps `line_number` current."""
        for batch in map(bytes.splitlines, self.text_batches()):
            first = self.line_number + 1
            for number, line in enumerate(batch, first):
                if line := line.rstrip():
                    self.line_number = number
                    yield line.decode(errors="backslashreplace")
            self.line_number = first + len(batch) - 1


def _unpack(chunks: Iterator[bytes], is_gzip: bool) -> Iterator[bytes]:
    """Unlike the libraries' file objects, this gives all that precedes a cut, then reports it."""
    if is_gzip:
        name, step, damaged = "gzip", 2**13, zlib.error

        def start() -> Any:
            return zlib.decompressobj(wbits=31)
    elif sys.version_info >= (3, 14):
        from compression import zstd

        name, step, damaged, start = "zstd", _ZSTD_STEP, zstd.ZstdError, zstd.ZstdDecompressor
    else:
        import zstandard

        name, step, damaged = "zstd", _ZSTD_STEP, zstandard.ZstdError  # type: ignore[assignment]
        start = zstandard.ZstdDecompressor().decompressobj

    unpacker = start()
    offset = 0
    for chunk in chunks:
        for at in range(0, len(chunk), step):
            piece = chunk[at : at + step]
            while piece:
                if unpacker.eof:
                    unpacker = start()
                try:
                    unpacked = unpacker.decompress(piece)
                except damaged as error:
                    raise InvalidProfile(
                        f"near byte {offset + at:,}: its {name} data is damaged ({error})"
                    ) from None
                for begin in range(0, len(unpacked), _CHUNK):
                    yield unpacked[begin : begin + _CHUNK]
                piece = unpacker.unused_data if unpacker.eof else b""
        offset += len(chunk)
    if not unpacker.eof:
        raise CutOff(f"byte {offset:,}: its {name} data is cut off; record or copy the file again")


def display_name(path: StrPath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


@contextmanager
def open_source(path: StrPath, progress: Progress | None = None) -> Iterator[Source]:
    """Opens a path, or `-`. Errors in the block gain the file's name and the reader's place."""
    name = display_name(path)
    source = None
    try:
        with ExitStack() as opened:
            stream = sys.stdin.buffer if path == "-" else opened.enter_context(open(path, "rb"))
            is_regular = path != "-" and os.path.isfile(path)
            kept: IO[bytes] = stream
            if not is_regular:
                kept = opened.enter_context(tempfile.SpooledTemporaryFile(_PIPE_IN_MEMORY))
            source = Source(stream, kept, name if is_regular else None, progress)
            if not source.head.strip():
                source.raise_if_cut_off()
                if len(source.head) < _HEAD:
                    raise InvalidProfile("the file is empty; record or copy it again")
            yield source
    except OSError as error:
        raise Error(f"cannot read {name}: {error.strerror or error}; check the path") from error
    except Error as error:
        place = source and (f"line {source.line_number}" if source.line_number else source.place)
        kind = InvalidProfile if isinstance(error, CutOff) else type(error)
        raise kind(f"{name}: {place}: {error}" if place else f"{name}: {error}") from error
