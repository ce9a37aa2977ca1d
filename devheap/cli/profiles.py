"""The options of the commands that read and write profiles."""

import argparse
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.errors import UsageError
from devheap.formats.registry import READABLE, Format
from devheap.inputs.options import ReadOptions
from devheap.model.profile import HEAP_VIEWS, Profile
from devheap.outputs import WRITABLE, output_format, save, write_profile
from devheap.questions.grouping import GROUPINGS
from devheap.render.escaping import shell_word

_Result = TypeVar("_Result")

GREW_TOO_MUCH = 3
"""The exit status from `--fail-above`."""


def add_input_options(parser: Parser) -> None:
    parser.add_argument(
        "--view", choices=HEAP_VIEWS, help="default: the file's own, else peak, else live"
    )
    parser.add_argument(
        "--from",
        dest="format",
        metavar="FORMAT",
        choices=READABLE,
        help=f"one of {', '.join(READABLE)}; default: detected from the content",
    )
    parser.add_argument(
        "--unit", help="what 1 means in folded stacks: bytes (the default), or a time such as 10ms"
    )
    parser.add_argument(
        "--native-frames", action="store_true", help="keep the C frames of a memray file"
    )
    group = parser.add_argument_group("filters and paths; each may be repeated")
    for flag, metavar, meaning in (
        ("--focus", "REGEX", "keep only stacks with a function or file that matches"),
        ("--ignore", "REGEX", "drop stacks with a function or file that matches"),
        ("--label", "KEY=VALUE", "keep only what has this label"),
        ("--own", "PATH", "count this as your own code, even in site-packages"),
        ("--map-path", "OLD=NEW", "read paths under OLD as if under NEW"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", default=[], help=meaning)


def add_files(parser: Parser) -> None:
    meaning = "a profile, a folder of them, a pid, or - for standard input"
    parser.add_argument("files", metavar="FILE", nargs="+", help=meaning)


def ask(
    question: Callable[..., _Result], options: argparse.Namespace, *given: str, **more: Any
) -> _Result:
    """Calls a function of `devheap.api` with the options that `add_input_options` added."""
    shared = {
        key: value for key, value in vars(options).items() if key in ReadOptions.__annotations__
    }
    with showing_progress("reading") as activity:
        return question(*given, **shared, **more, status=activity.update)


def add_table_options(parser: Parser, by: str = "line", rows: int = 20, what: str = "rows") -> None:
    meaning = f"how to group rows: {', '.join(GROUPINGS)} or label:KEY ({by})"
    parser.add_argument("--by", default=by, help=meaning)
    parser.add_listing_options(rows, f"{what}; 0 is all ({rows})")


def add_spike_option(parser: Parser) -> None:
    meaning = "the memory at the top of this spike, as `devheap spikes` numbers them"
    parser.add_argument("--spike", metavar="N", type=int, help=meaning)


def as_typed(files: list[str]) -> str:
    """The inputs, for a command that we suggest."""
    return " ".join(map(shell_word, files)) if len(files) <= 3 else "FILE..."


def add_output_options(parser: Parser, what: str, required: bool = True) -> None:
    endings = ", ".join(format.extensions[0] for format in WRITABLE.values())
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=required, help=f"{what}: {endings}, or -"
    )
    parser.add_argument(
        "--to",
        metavar="FORMAT",
        choices=WRITABLE,
        help=f"one of {', '.join(WRITABLE)}; default: chosen by OUT's extension",
    )
    parser.add_argument(
        "--keep-all", action="store_true", help="show DevTools every frame, however slow it gets"
    )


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
