"""`devheap convert`: reads by content, writes by extension."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser


def main(arguments: list[str]) -> int:
    parser = Parser("convert")
    parser.add_argument("file", metavar="IN", help="a profile, or - for standard input")
    profiles.add_output_options(parser, "the file to write")
    profiles.add_input_options(parser)
    options = parser.parse_args(arguments)

    format = profiles.choose_output_format(options)
    inputs = profiles.Inputs([options.file], options)
    left_out = profiles.write_output(inputs.profiles[0], format, options)
    inputs.report_notes(*left_out)
    return 0
