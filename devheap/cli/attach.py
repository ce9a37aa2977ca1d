"""`devheap attach`: a profile, a snapshot or the live server, from a process that never had us."""

import argparse
import shutil
import signal
import time

from devheap.attach.script import our_packages
from devheap.attach.visit import Visit, visiting
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_lines
from devheap.errors import UsageError
from devheap.files import whole_file
from devheap.inspector.address import Address
from devheap.outputs import output_format, save
from devheap.recording.heap import read_recording
from devheap.render.escaping import location, shell_word
from devheap.render.messages import report
from devheap.render.text.lines import heavy_lines, render_lines
from devheap.run.launcher.outputs import check_is_no_recording, check_writable
from devheap.units import format_size, parse_seconds, parse_size

_DEFAULT_SECONDS = 30


def main(arguments: list[str]) -> int:
    parser = Parser("attach")
    parser.add_argument("pid", metavar="PID", type=int)
    task = parser.add_mutually_exclusive_group()
    task.add_argument(
        "-o", "--output", metavar="FILE", help="write a profile, or a .heapsnapshot, and leave"
    )
    task.add_argument(
        "--inspect", metavar="HOST:PORT", help=f"without -o, serve DevTools here ({Address()})"
    )
    parser.add_argument(
        "--duration",
        metavar="TIME",
        help=f"how long to sample ({_DEFAULT_SECONDS}s; before a snapshot, not at all)",
    )
    parser.add_argument("--interval", metavar="SIZE", default="32k", help="between samples (32k)")
    parser.add_argument("--redact", action="store_true", help="keep data out of snapshots")
    parser.add_argument(
        "--timeout", metavar="TIME", default="30s", help="how long to wait for an answer (30s)"
    )
    options = parser.parse_args(arguments)
    options.timeout = parse_seconds(options.timeout, "--timeout")
    options.interval = parse_size(options.interval, "--interval")
    options.duration = options.duration is not None and parse_seconds(
        options.duration, "--duration"
    )
    for number in (signal.SIGTERM, signal.SIGHUP):
        # Dying at once would leave the sampler running, or a snapshot lying in the folder.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        if options.output is None:
            _inspect(options)
        elif options.output.lower().endswith(".heapsnapshot"):
            _snapshot(options)
        else:
            _profile(options)
    except KeyboardInterrupt:
        report(f"interrupted, with nothing written; process {options.pid} runs on as it was")
        raise
    return 0


def _inspect(options: argparse.Namespace) -> None:
    if options.duration:
        raise UsageError("--duration needs -o FILE")
    address = Address() if options.inspect is None else Address.parse(options.inspect)
    request = {"task": "inspect", "packages": our_packages(), "redact": options.redact}
    with visiting(options.pid, request | address._asdict(), options.timeout) as visit:
        visit.wait_for_end()
        for line in visit.read("result").decode(errors="replace").splitlines():
            report(line)


def _snapshot(options: argparse.Namespace) -> None:
    check_writable(options.output)
    request = {"task": "snapshot", "seconds": options.duration, "interval": options.interval}
    with visiting(options.pid, request | {"redact": options.redact}, options.timeout) as visit:
        _wait(visit, options.duration, "taking a snapshot of")
        with visit.open("result") as snapshot, whole_file(options.output, 0o600) as stream:
            shutil.copyfileobj(snapshot, stream)
    print_lines(
        [f"Wrote {location(options.output)}. Next: devheap why {shell_word(options.output)}"]
    )


def _profile(options: argparse.Namespace) -> None:
    if output_format(options.output).only_unit not in (None, "bytes"):
        raise UsageError(f"{options.output}: that format cannot hold memory; write a .heapprofile")
    if options.redact:
        raise UsageError(
            "--redact applies to snapshots; a profile holds none of the program's data"
        )
    check_writable(options.output)
    check_is_no_recording(options.output)
    seconds = options.duration or _DEFAULT_SECONDS
    request = {"task": "profile", "seconds": seconds, "interval": options.interval}
    with visiting(options.pid, request, options.timeout) as visit:
        _wait(visit, seconds, "sampling")
        profile = read_recording(visit.read("result"))
    for note in save(profile, options.output, view="live"):
        report(note)
    live, allocated = (format_size(sum(profile.views[v].values)) for v in ("live", "allocated"))
    rows = heavy_lines(profile, "live") if any(profile.views["live"].values) else []
    print_lines(
        [
            f"In {(profile.duration_ns or 0) / 1e9:.1f} s, process {options.pid} allocated "
            f"{allocated} and kept {live}. What it had before is not in the profile.",
            *render_lines(rows),
            f"Wrote {location(options.output)}. Next: devheap top {shell_word(options.output)}",
        ]
    )


def _wait(visit: Visit, seconds: float, doing: str) -> None:
    start = time.monotonic()
    with showing_progress(f"{doing} process {visit.pid}") as activity:

        def advance() -> None:
            total = round(seconds * 1000)
            activity.advance(min(round((time.monotonic() - start) * 1000), total), total)

        if not visit.wait_for_end(advance):
            report(f"process {visit.pid} has ended, so this is what it had until then")
