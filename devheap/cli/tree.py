"""`devheap tree`: the call tree of any profile that we read."""

import argparse

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import show
from devheap.render.text.tree import tree_as_text


def main(arguments: list[str]) -> int:
    parser = Parser("tree")
    profiles.add_files(parser)
    parser.add_argument("--inverted", action="store_true", help="start from the allocating lines")
    parser.add_argument(
        "--smallest", metavar="PERCENT", type=_percent, default=1, help="hide smaller branches (1)"
    )
    parser.add_argument("--all-frames", action="store_true", help="do not fold library frames")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    profiles.add_input_options(parser)
    profiles.add_spike_option(parser)
    options = parser.parse_intermixed_args(arguments)

    shape = {"inverted": options.inverted, "smallest": options.smallest, "spike": options.spike}
    answer = profiles.ask(api.tree, options, *options.files, **shape)
    show(answer, options.json, lambda tree: tree_as_text(tree, fold=not options.all_frames))
    return 0


def _percent(text: str) -> float:
    if not (number := text.removesuffix("%")).replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 100")
    return float(number)
