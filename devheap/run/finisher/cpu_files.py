"""The finisher's part of `--cpu` and `--trace`: writes the files, and says what they hold."""

import gzip
import sys
from collections.abc import Callable
from typing import BinaryIO, cast

from devheap.errors import Error
from devheap.files import whole_file
from devheap.formats.devtools.trace_writer import write_trace
from devheap.model.trace import Trace
from devheap.outputs import save
from devheap.recording.cpu import CpuRecording
from devheap.recording.trace import read_trace
from devheap.render.escaping import location, printable, shell_word
from devheap.render.messages import report
from devheap.run.settings import Settings, is_device
from devheap.units import format_time


def finish_cpu_files(image: bytes, settings: Settings) -> None:
    recording = CpuRecording(image)
    lines, notes = [_about_samples(recording)], recording.tree.notes
    writers: dict[str, Callable[[], object]] = {}
    if settings.cpu:
        format = "cpuprofile" if is_device(settings.cpu) else None
        writers[settings.cpu] = lambda: save(recording.profile(), settings.cpu, format=format)
    if settings.trace:
        trace = read_trace(recording)
        lines, notes = [*lines, _about_collections(trace, settings.trace)], trace.notes
        writers[settings.trace] = lambda: _save_trace(trace, settings.trace)
    lines += [f"Note: {printable(note)}." for note in notes]
    for path, write in writers.items():
        try:
            write()
        except Error as error:
            report(error)
            continue
        lines.append(f"Wrote {location(path)}")
        lines.append(
            f"Open it: devheap open {shell_word(path)}   (or Chrome DevTools > Performance > Load)"
        )
    if not settings.quiet:
        print("\n".join(lines), file=sys.stderr, flush=True)


def _save_trace(trace: Trace, path: str) -> None:
    with whole_file(path) as stream:
        if not path.lower().endswith(".gz"):
            return write_trace(trace, stream)
        with gzip.GzipFile("", "wb", compresslevel=4, fileobj=stream) as packed:
            write_trace(trace, cast(BinaryIO, packed))


def _about_collections(trace: Trace, path: str) -> str:
    totals = trace.totals
    line = (
        f"Collections: {totals.collections:,}, of which {totals.full_collections:,} full, "
        f"in {format_time(totals.collection_time)}"
    )
    by_class = f"; by class: devheap classes {shell_word(path)}"
    return line + by_class if trace.class_statistics else line


def _about_samples(recording: CpuRecording) -> str:
    sampling = recording.sampling
    line = f"CPU: {format_time(sampling.cpu_time)} in {sampling.sample_count:,} samples"
    if not sampling.achieved_interval:
        return f"{line}; the program was too short for one"
    achieved, asked = (
        format_time(sampling.achieved_interval),
        format_time(recording.tree.run.interval or 0),
    )
    return f"{line}, one every {achieved} (asked for {asked})"
