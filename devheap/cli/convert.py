"""`devheap convert`: reads by content, writes by extension."""

from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.main import report


def main(arguments: list[str]) -> int:
    parser = Parser("convert")
    parser.add_argument("file", metavar="IN", help="a profile, or - for standard input")
    profiles.add_output_options(parser, "the file to write")
    profiles.add_input_options(parser)
    options = parser.parse_args(arguments)

    format = profiles.choose_output_format(options)
    profile = profiles.read_input(options.file, options)
    left_out = profiles.write_output(profile, format, options)
    profiles.report_notes(options.file, profile)
    for note in left_out:
        report(note)
    return 0
