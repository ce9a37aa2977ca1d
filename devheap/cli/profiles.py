"""The options of the commands that read and write profiles, and what they do."""

import argparse
import gc
import sys
from collections.abc import Callable, Sequence
from typing import Any

from devheap.cli import filters
from devheap.cli.arguments import Parser
from devheap.cli.pids import about_workers, is_pid, read_workers
from devheap.cli.progress import showing_progress
from devheap.errors import UsageError
from devheap.formats.loading import check_range, read_profile
from devheap.formats.registry import READABLE, Format
from devheap.formats.source import display_name
from devheap.model.profile import HEAP_VIEWS, Profile
from devheap.outputs import WRITABLE, output_format, save, write_profile
from devheap.questions.grouping import GROUPINGS
from devheap.render.messages import report


def add_input_options(parser: Parser) -> None:
    parser.add_argument(
        "--view", choices=HEAP_VIEWS, help="default: the file's own, else peak, else live"
    )
    parser.add_argument(
        "--from",
        dest="input_format",
        metavar="FORMAT",
        choices=READABLE,
        help=f"one of {', '.join(READABLE)}; default: told by the content",
    )
    parser.add_argument(
        "--unit", help="what 1 means in folded stacks: bytes (the default), or a time such as 10ms"
    )
    parser.add_argument(
        "--native-frames", action="store_true", help="keep the C frames of a memray file"
    )
    filters.add_options(parser)


def add_table_options(parser: Parser, by: str = "line", rows: int = 20) -> None:
    meaning = f"what makes a row: {', '.join(GROUPINGS)} or label:KEY ({by})"
    parser.add_argument("--by", type=filters.grouping, default=by, help=meaning)
    parser.add_listing_options(rows)


def add_output_options(parser: Parser, what: str, required: bool = True) -> None:
    endings = ", ".join(format.extensions[0] for format in WRITABLE.values())
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=required, help=f"{what}: {endings}, or -"
    )
    parser.add_argument(
        "--to",
        metavar="FORMAT",
        choices=WRITABLE,
        help=f"one of {', '.join(WRITABLE)}; default: told by OUT's extension",
    )
    parser.add_argument(
        "--keep-all", action="store_true", help="show DevTools every frame, however slow it gets"
    )


def read_input(name: str, view: str | None = None, **options: Any) -> Profile:
    """A number that names no file is a process that devheap is recording."""
    if not is_pid(name):
        return read_profile(name, view, **options)
    from devheap.processes.reading import read_process

    return read_process(int(name))


class Inputs:
    """The profiles named on the command line. Notes wait, so that a failure is one line."""

    def __init__(
        self, paths: Sequence[str], options: argparse.Namespace, with_workers: bool = False
    ) -> None:
        """`with_workers` makes a pid stand for the processes below it too."""
        if paths.count("-") > 1:
            raise UsageError("standard input can be read only once")
        # Readers make millions of tuples and no cycles; collecting them would double the time.
        gc.disable()
        self.names: list[str] = []
        self.profiles: list[Profile] = []
        self.pids: list[int | None] = []
        """Of each profile that was read from a running process."""
        with showing_progress("reading") as activity:
            for path in paths:
                pid = int(path) if is_pid(path) else None
                activity.label, activity.total = f"reading {display_name(path)}", None
                profile = read_input(
                    path,
                    options.view,
                    format=options.input_format,
                    unit=options.unit,
                    native_frames=options.native_frames,
                    progress=activity.advance,
                )
                self._add(profile, pid, display_name(path))
                if pid and with_workers:
                    for worker, its_profile in read_workers(pid).items():
                        self._add(its_profile, worker)
                elif pid:
                    profile.notes += about_workers(pid, paths)
        self.profiles = filters.apply(self.profiles, options)

    def _add(self, profile: Profile, pid: int | None, name: str = "") -> None:
        self.names.append(f"process {pid}" if pid else name)
        self.profiles.append(profile)
        self.pids.append(pid)

    def combined(self, combine: Callable[[list[Profile], list[str]], Profile]) -> Profile:
        with showing_progress("matching stacks"):
            profile = combine(self.profiles, self.names)
        check_range(profile)
        return profile

    def report_notes(self, *more: str) -> None:
        """A note that many files share is given once."""
        files: dict[str, list[str]] = {}
        for name, profile in zip(self.names, self.profiles, strict=True):
            for note in profile.notes:
                files.setdefault(note, []).append(name)
        for note, (first, *others) in files.items():
            report(f"{first} and {len(others)} more: {note}" if others else f"{first}: {note}")
        for note in more:
            report(note)


def choose_output_format(options: argparse.Namespace) -> Format:
    """Called before reading, which may take a while."""
    if options.output == "-" and not options.to:
        raise UsageError(f"`-o -` needs --to, with one of {', '.join(WRITABLE)}")
    return output_format(options.output, options.to)


def write_output(profile: Profile, format: Format, options: argparse.Namespace) -> list[str]:
    """Returns notes on what the file leaves out."""
    path, view, keep_all = options.output, options.view, options.keep_all
    if path == "-":
        return write_profile(profile, view, format, sys.stdout.buffer, keep_all)
    with showing_progress(f"writing {path}"):
        return save(profile, path, view=view, format=format.name, keep_all=keep_all)
