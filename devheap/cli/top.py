"""`devheap top`: the heaviest rows of any profile that we read."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import print_rows


def main(arguments: list[str]) -> int:
    parser = Parser("top")
    parser.add_argument("file", metavar="FILE", help="a profile, or - for standard input")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser)
    options = parser.parse_args(arguments)

    inputs = profiles.Inputs([options.file], options)
    inputs.report_notes()
    print_rows(inputs.profiles[0], options.view, options.by, options.n, as_json=options.json)
    return 0
