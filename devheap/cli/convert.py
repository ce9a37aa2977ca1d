"""`devheap convert`: detects the input's format, and writes the one that OUT ends in."""

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.render.messages import report


def main(arguments: list[str], command: str = "convert") -> int:
    parser = Parser(command)
    profiles.add_files(parser)
    profiles.add_output_options(parser, "the file to write")
    profiles.add_input_options(parser)
    profiles.add_spike_option(parser)
    options = parser.parse_intermixed_args(arguments)

    format = profiles.choose_output_format(options)
    own = {"every_file": command == "merge", "spike": options.spike}
    profile, warnings = profiles.ask(api.total, options, *options.files, **own)
    report(*warnings, *profiles.write_output(profile, format, options))
    return 0
