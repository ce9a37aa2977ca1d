"""`devheap report`: one page that can be sent to a colleague."""

import sys

from devheap import api
from devheap.cli import profiles
from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.cli.tables import print_lines
from devheap.errors import UsageError
from devheap.files import whole_file
from devheap.render.escaping import location
from devheap.render.html.writing import write_page
from devheap.render.messages import report


def main(arguments: list[str]) -> int:
    parser = Parser("report")
    profiles.add_files(parser)
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="a .html file, or -")
    parser.add_argument("--snapshot", metavar="FILE", help="add who holds the memory, from this")
    parser.add_argument("--no-source", action="store_true", help="quote no source lines")
    profiles.add_input_options(parser)
    options = parser.parse_intermixed_args(arguments)
    path = options.output
    if path != "-" and not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"{path}: end it in .html, or a browser will not open it")

    story, warnings = profiles.ask(api.story, options, *options.files, snapshot=options.snapshot)
    if path == "-":
        warnings += write_page(story, sys.stdout.buffer, not options.no_source)
    else:
        with showing_progress(f"writing {path}"), whole_file(path) as stream:
            warnings += write_page(story, stream, not options.no_source)
        print_lines([f"Wrote {location(path)}; open it in any browser."])
    report(*warnings)
    return 0
