"""`devheap tree`: the call tree of any profile that we read."""

import argparse

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_json, print_lines
from devheap.questions import tree
from devheap.render.text import top as table


def main(arguments: list[str]) -> int:
    parser = Parser("tree")
    parser.add_argument("file", metavar="FILE", help="a profile, or - for standard input")
    parser.add_argument("--inverted", action="store_true", help="start from the allocating lines")
    parser.add_argument(
        "--smallest", metavar="PERCENT", type=_share, default=0.01, help="the least branch (1)"
    )
    parser.add_argument("--all-frames", action="store_true", help="list runs of library frames")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    profiles.add_input_options(parser)
    options = parser.parse_args(arguments)

    inputs = profiles.Inputs([options.file], options)
    inputs.report_notes()
    [profile], view = inputs.profiles, options.view
    with showing_progress("adding up branches"):
        branches = tree.branches(profile, view, options.inverted, options.smallest)
    if options.json:
        print_json({**table.as_json(profile, view, []), "rows": tree.as_json(branches)})
    else:
        print_lines(tree.as_text(profile, view, branches, fold=not options.all_frames))
    return 0


def _share(text: str) -> float:
    if (
        not (number := text.removesuffix("%")).replace(".", "", 1).isdecimal()
        or float(number) > 100
    ):
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 100")
    return float(number) / 100
