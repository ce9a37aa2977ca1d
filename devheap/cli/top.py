"""`devheap top`: the heaviest rows of any profile that we read."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import print_rows
from devheap.formats.recording import how_to_finish, is_unfinished


def main(arguments: list[str]) -> int:
    parser = Parser("top")
    parser.add_argument("file", metavar="FILE", help="a profile, a pid, or - for standard input")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser)
    options = parser.parse_args(arguments)

    inputs = profiles.Inputs([options.file], options)
    hint = f"to open it in DevTools once the process has ended, {how_to_finish(options.file)}"
    inputs.report_notes(*[hint] * is_unfinished(options.file))
    print_rows(inputs.profiles[0], options.view, options.by, options.n, as_json=options.json)
    return 0
