"""`devheap merge`: one profile from many."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.model.combining import PEAK_NOTE, merge


def main(arguments: list[str]) -> int:
    parser = Parser("merge")
    parser.add_argument("files", metavar="FILE", nargs="+", help="profiles, in any mix of formats")
    profiles.add_output_options(parser, "the file to write")
    profiles.add_input_options(parser)
    options = parser.parse_intermixed_args(arguments)

    format = profiles.choose_output_format(options)
    inputs = profiles.Inputs(options.files, options)
    merged = inputs.combined(merge)
    left_out = profiles.write_output(merged, format, options)
    inputs.report_notes(*[PEAK_NOTE] * (PEAK_NOTE in merged.notes), *left_out)
    return 0
