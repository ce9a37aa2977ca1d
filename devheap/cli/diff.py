"""`devheap diff`: what grew and what shrank between two profiles."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.tables import print_rows
from devheap.model.combining import difference


def main(arguments: list[str]) -> int:
    parser = Parser("diff")
    parser.add_argument("old", metavar="OLD", help="the earlier profile")
    parser.add_argument("new", metavar="NEW", help="the later profile")
    profiles.add_input_options(parser)
    profiles.add_table_options(parser)
    profiles.add_output_options(parser, "also write the growth", required=False)
    options = parser.parse_args(arguments)

    format = options.output and profiles.choose_output_format(options)
    inputs = profiles.Inputs([options.old, options.new], options)
    change = inputs.combined(lambda both, names: difference(both[0], both[1], names))
    left_out = profiles.write_output(change, format, options) if format else []
    inputs.report_notes(*left_out)
    if options.output != "-":
        print_rows(change, options.view, options.by, options.n, as_json=options.json, signed=True)
    return 0
